// Layer norm for normalize.wgsl, or RMS norm unless IS_CENTRED.
//
// Values are scaled by a power of two so that no square leaves f32's range. A rounded mean is their
// origin, and what remains of the true one is then small, and exact.

// Two sums, and two greatest values.
alias Partial = vec4<f32>;

fn combine(a: Partial, b: Partial) -> Partial {
    return Partial(a.xy + b.xy, max(a.zw, b.zw));
}

fn deviation(x: f32, origin: f32, unit: f32) -> f32 {
    return opaque(opaque(x * unit, 1u) - origin * unit, 1u);
}

fn prepared(x: f32, summary: Summary) -> f32 {
    return deviation(x, summary.origin, summary.unit);
}

fn summarize(chunk: ptr<function, Chunk>, place: LanePosition) -> Summary {
    let nothing = Partial(0.0, 0.0, least_finite(), least_finite());
    let weight = 1.0 / chunk.count;
    var own = nothing;
    for (var i = 0u; i < PACKS; i++) { // unroll
        for (var lane = 0u; lane < WIDTH; lane++) { // unroll
            let x = chunk.values[i][lane];
            own = combine(own, select(nothing, Partial(x * weight, 0.0, x, -x), is_within(chunk.first, i, lane)));
        }
    }
    let range = team_reduce(own, place);
    // The bounds make a constant row's origin exact.
    let origin = select(0.0, min(max(range.x, -range.w), range.z), IS_CENTRED);
    let size = max(max(magnitude(range.z), magnitude(range.w)), magnitude(sqrt(abs(params.epsilon))));
    let unit = power_of_two(clamp(127 - i32(size >> 23u), -126, 126));

    var sums = vec2<f32>();
    for (var i = 0u; i < PACKS; i++) { // unroll
        for (var lane = 0u; lane < WIDTH; lane++) { // unroll
            let d = select(0.0, deviation(chunk.values[i][lane], origin, unit), is_within(anew(chunk.first, 2u), i, lane));
            chunk.values[i][lane] = d;
            sums += vec2(d, d * d);
        }
    }
    sums = team_reduce(Partial(sums, 0.0, 0.0), place).xy;
    let offset = select(0.0, sums.x * weight, IS_CENTRED);
    return Summary(chunk.count, origin, maximum_f32(sums.y - select(0.0, sums.x * offset, IS_CENTRED), 0.0), unit, offset);
}

// By Chan, Golub and LeVeque's rule, in the unit that suits both.
fn merge(a: Summary, b: Summary) -> Summary {
    let unit = min(a.unit, b.unit);
    let ratios = vec2(div_f32(unit, a.unit), div_f32(unit, b.unit));
    let count = a.count + b.count;
    let share = b.count / count;
    let gap = deviation(b.origin, a.origin, unit) + (b.offset * ratios.y - a.offset * ratios.x);
    let spread = a.spread * ratios.x * ratios.x + b.spread * ratios.y * ratios.y + gap * gap * a.count * share;
    let offset = a.offset * ratios.x + gap * share;
    let origin = opaque(div_f32(a.origin * unit + offset, unit), 1u);
    return Summary(count, origin, spread, unit, offset - deviation(origin, a.origin, unit));
}

fn factor(summary: Summary) -> f32 {
    // However it is scaled, a positive epsilon keeps a constant row from dividing by zero.
    let scaled = opaque(params.epsilon * summary.unit, 1u) * summary.unit;
    let epsilon = select(scaled, max(scaled, 1e-36), params.epsilon > 0.0);
    return inverseSqrt(summary.spread / summary.count + epsilon);
}

fn normalized(x: f32, summary: Summary, by: f32) -> f32 {
    return (x - summary.offset) * by;
}
