// What is written once for each type of Real and of Scalar.

fn hypotenuse(a: Real, b: Real) -> Real {
    let size = max(abs(a), abs(b));
    let divisor = select(size, Real(1.0), size < TINY);
    let x = quotient(a, divisor);
    let y = quotient(b, divisor);
    return divisor * sqrt(x * x + y * y);
}

// x / |x|, or 1 for zero.
fn phase_of(x: Scalar) -> Scalar {
    if rough_modulus(x) < TINY { return from_real(1.0); }
    return shrunk(x, modulus(x));
}

// A driver may take NaN for equal to anything.
fn is_zero(x: Scalar) -> bool { return is_finite(x) && rough_modulus(x) == 0.0; }
