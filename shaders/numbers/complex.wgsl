// What kernels for both kinds of number ask of complex ones. The prelude gives the type Real.

alias Scalar = vec2<Real>;

fn from_real(x: Real) -> Scalar { return Scalar(x, 0.0); }
fn real(z: Scalar) -> Real { return z.x; }
fn conj(z: Scalar) -> Scalar { return Scalar(z.x, -z.y); }
fn times(a: Scalar, b: Scalar) -> Scalar { return Scalar(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
fn shrunk(z: Scalar, divisor: Real) -> Scalar { return Scalar(quotient(z.x, divisor), quotient(z.y, divisor)); }
fn squared(z: Scalar) -> Real { return z.x * z.x + z.y * z.y; }
// Within a factor of 1.5, which is enough to choose a pivot or a scale.
fn rough_modulus(z: Scalar) -> Real { return max(abs(z.x), abs(z.y)); }
fn modulus(z: Scalar) -> Real { return hypotenuse(z.x, z.y); }
fn is_finite(z: Scalar) -> bool { return is_finite_real(z.x) && is_finite_real(z.y); }

fn over(a: Scalar, b: Scalar) -> Scalar {
    let size = rough_modulus(b);
    let divisor = shrunk(b, size);
    return shrunk(shrunk(times(a, conj(divisor)), squared(divisor)), size);
}
