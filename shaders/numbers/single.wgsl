// The type Real, as f32.

alias Real = f32;

const EPSILON = 0x1p-23f;
// Below this a value may be taken for zero.
const TINY = 0x1p-126f;
// How many factors of 2^16 a value has room for.
const SCALE_STEPS = 7u;

fn quotient(a: Real, b: Real) -> Real { return div_f32(a, b); }
fn not_a_number() -> Real { return from_bits(F32_NAN); }
fn is_finite_real(x: Real) -> bool { return magnitude(x) < F32_INFINITY; }
