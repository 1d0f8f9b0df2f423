// What kernels for both kinds of number ask of real ones. The prelude gives the type Real.

alias Scalar = Real;

fn from_real(x: Real) -> Scalar { return x; }
fn real(x: Scalar) -> Real { return x; }
fn conj(x: Scalar) -> Scalar { return x; }
fn times(a: Scalar, b: Scalar) -> Scalar { return a * b; }
fn over(a: Scalar, b: Scalar) -> Scalar { return quotient(a, b); }
fn shrunk(x: Scalar, divisor: Real) -> Scalar { return quotient(x, divisor); }
fn squared(x: Scalar) -> Real { return x * x; }
fn modulus(x: Scalar) -> Real { return abs(x); }
fn rough_modulus(x: Scalar) -> Real { return abs(x); }
fn is_finite(x: Scalar) -> bool { return is_finite_real(x); }
