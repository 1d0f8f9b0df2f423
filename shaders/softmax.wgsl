// Softmax for normalize.wgsl, or its logarithm if IS_LOGARITHM.

// The greatest value, and a sum. `max` may pass over a NaN, which then spoils the sum instead.
alias Partial = vec2<f32>;

fn combine(a: Partial, b: Partial) -> Partial {
    return Partial(max(a.x, b.x), a.y + b.y);
}

// The least finite origin, so that a chunk that is all -inf adds nothing, and not NaN.
const LEAST_ORIGIN = -3.4028234e38f;

fn summarize(chunk: Chunk, seat: Seat) -> Summary {
    var greatest = LEAST_ORIGIN;
    for (var i = 0u; i < PACKS; i++) { // unroll
        for (var lane = 0u; lane < WIDTH; lane++) { // unroll
            greatest = max(greatest, select(LEAST_ORIGIN, chunk.values[i][lane], is_within(chunk.first, i, lane)));
        }
    }
    let origin = across(Partial(greatest, 0.0), seat).x;
    var total = 0.0;
    for (var i = 0u; i < PACKS; i++) { // unroll
        for (var lane = 0u; lane < WIDTH; lane++) { // unroll
            total += select(0.0, exp_f32(shifted(chunk.values[i][lane], origin)), is_within(chunk.first, i, lane));
        }
    }
    return Summary(chunk.count, origin, across(Partial(0.0, total), seat).y, 1.0, 0.0);
}

fn shifted(x: f32, origin: f32) -> f32 {
    return disguised(x - origin, 1u);
}

fn merge(a: Summary, b: Summary) -> Summary {
    let origin = max(a.origin, b.origin);
    let total = a.spread * exp_f32(shifted(a.origin, origin)) + b.spread * exp_f32(shifted(b.origin, origin));
    return Summary(a.count + b.count, origin, total, 1.0, 0.0);
}

fn factor(summary: Summary) -> f32 {
    let usual = select(1.0 / summary.spread, log_f32(summary.spread), IS_LOGARITHM);
    return select(usual, from_bits(F32_NAN), magnitude(summary.spread) == 0u);
}

// Where a row is held, the compiler keeps the exponentials that `summarize` made.
fn normalized(x: f32, summary: Summary, by: f32) -> f32 {
    if IS_LOGARITHM { return shifted(x, summary.origin) - by; }
    return exp_f32(shifted(x, summary.origin)) * by;
}
