// Softmax for normalize.wgsl, or its logarithm if IS_LOGARITHM.

// The greatest value, and a sum. `max` may pass over a NaN, which then spoils the sum instead.
alias Partial = vec2<f32>;

fn combine(a: Partial, b: Partial) -> Partial {
    return Partial(max(a.x, b.x), a.y + b.y);
}

// The least finite origin, so that a chunk that is all -inf adds nothing, and not NaN.
fn least_origin() -> f32 { return least_finite(); }

// e^(x - origin), for an origin that is at least x. WGSL allows `exp2` an error that grows with its
// argument, but here only where the result is far below the tolerance, and the rounding of the
// difference grows as fast.
fn relative_exp(x: f32, origin: f32) -> f32 {
    let difference = opaque(x - origin, 1u);
    return select(exp2(max(difference * LOG2_E, -160.0)), difference, is_nan(difference));
}

fn prepared(x: f32, summary: Summary) -> f32 {
    return select(relative_exp(x, summary.origin), opaque(x - summary.origin, 1u), IS_LOGARITHM);
}

fn summarize(chunk: ptr<function, Chunk>, place: LanePosition) -> Summary {
    var greatest = least_origin();
    for (var i = 0u; i < PACKS; i++) { // unroll
        for (var lane = 0u; lane < WIDTH; lane++) { // unroll
            chunk.values[i][lane] = select(lowest_f32(), chunk.values[i][lane], is_within(chunk.first, i, lane));
            greatest = max(greatest, chunk.values[i][lane]);
        }
    }
    var summary = Summary(chunk.count, team_reduce(Partial(greatest, 0.0), place).x, 0.0, 1.0, 0.0);
    var total = 0.0;
    for (var i = 0u; i < PACKS; i++) { // unroll
        for (var lane = 0u; lane < WIDTH; lane++) { // unroll
            let x = chunk.values[i][lane];
            chunk.values[i][lane] = prepared(x, summary);
            total += select(chunk.values[i][lane], relative_exp(x, summary.origin), IS_LOGARITHM);
        }
    }
    summary.spread = team_reduce(Partial(0.0, total), place).y;
    return summary;
}

fn merge(a: Summary, b: Summary) -> Summary {
    let origin = max(a.origin, b.origin);
    let total = a.spread * relative_exp(a.origin, origin) + b.spread * relative_exp(b.origin, origin);
    return Summary(a.count + b.count, origin, total, 1.0, 0.0);
}

fn factor(summary: Summary) -> f32 {
    let usual = select(1.0 / summary.spread, log_f32(summary.spread), IS_LOGARITHM);
    return select(usual, from_bits(F32_NAN), magnitude(summary.spread) == 0u);
}

fn normalized(x: f32, summary: Summary, by: f32) -> f32 {
    return select(x * by, x - by, IS_LOGARITHM);
}
