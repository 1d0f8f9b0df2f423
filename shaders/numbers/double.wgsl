// The type Real, as f64.

alias Real = f64;

const EPSILON = 0x1p-52;
// Below this a value may be taken for zero.
const TINY = 0x1p-1022;
// How many factors of 2^16 a value has room for.
const SCALE_STEPS = 63u;

fn quotient(a: Real, b: Real) -> Real { return a / b; }
fn not_a_number() -> Real { return nan_f64(); }
// naga has no bitcast of an f64, so it is brought into the range of f32.
fn is_finite_real(x: Real) -> bool { return magnitude(f32(x * 0x1p-900)) < F32_INFINITY; }
