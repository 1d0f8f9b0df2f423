// What rests on truncating an f64, built from `floor` and `ceil`. With AVX2, lavapipe 22's own
// `trunc` leaves values past 2^24 as they are. Copied for each size, as checked_integers.wgsl is.

fn anygpu_trunc_f64_N(x: Double) -> Double { return select(floor(x), ceil(x), x < Double()); }
fn anygpu_remainder_f64_N(a: Double, b: Double) -> Double { return a - b * anygpu_trunc_f64_N(a / b); }

// The driver turns a conversion to an integer and back into `trunc`.
fn anygpu_whole_i32_N(x: Double) -> Signed { return Signed(anygpu_trunc_f64_N(x)); }
fn anygpu_whole_u32_N(x: Double) -> Unsigned { return Unsigned(anygpu_trunc_f64_N(x)); }
fn anygpu_whole_i64_N(x: Double) -> Long { return Long(anygpu_trunc_f64_N(x)); }
fn anygpu_whole_u64_N(x: Double) -> Ulong { return Ulong(anygpu_trunc_f64_N(x)); }
