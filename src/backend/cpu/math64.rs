//! f64 functions without branches or calls, so that loops over them vectorise. They need fused multiply-adds.
//!
//! Each is a Taylor series on a short interval, cut off below half a unit in the last place.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

/// What the constants of these names lack.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
const FRAC_PI_2_REST: [f64; 2] = [6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];
/// Adding this leaves a small number's nearest integer in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;
/// Past this, the caller must use the standard library's circular functions.
pub(super) const MAX_FAST_ANGLE: f64 = 1e9;

/// `1 / first!`, and then those of every `step`th number, each times `sign` once more.
const fn inverse_factorials<const N: usize>(first: usize, step: usize, sign: f64) -> [f64; N] {
    let mut terms = [0.0; N];
    let mut factorial = 1.0;
    let mut factor = 1;
    let mut at = 0;
    while at < N {
        while factor <= first + at * step {
            factorial *= factor as f64;
            factor += 1;
        }
        terms[at] = 1.0 / factorial;
        factorial *= sign;
        at += 1;
    }
    terms
}

#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    for at in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[at]);
    }
    sum
}

/// `2^n`, for the integer in the low bits of a sum with [`ROUNDER`].
#[inline(always)]
fn power_of_two(shifted: f64) -> f64 {
    f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

/// `exp(x)` is `2^n * (1 + rest)`.
struct Reduced {
    n: f64,
    rest: f64,
}

#[inline(always)]
fn reduce(x: f64) -> Reduced {
    let n = x.mul_add(LOG2_E, ROUNDER) - ROUNDER;
    let r = n.mul_add(-LN_2_REST, n.mul_add(-LN_2, x));
    Reduced {
        n,
        rest: (r * r).mul_add(polynomial(r, const { inverse_factorials::<12>(2, 1, 1.0) }), r),
    }
}

#[inline(always)]
pub(super) fn exp(x: f64) -> f64 {
    let Reduced { n, rest } = reduce(x.clamp(-750.0, 720.0));
    // In two steps, so that the result may overflow or be subnormal.
    let half = n.mul_add(0.5, ROUNDER);
    (1.0 + rest) * power_of_two(half) * power_of_two(n - (half - ROUNDER) + ROUNDER)
}

#[inline(always)]
pub(super) fn expm1(x: f64) -> f64 {
    let Reduced { n, rest } = reduce(x.clamp(-40.0, 710.0));
    // Half the power, since the whole of it may overflow where the result does not.
    let power = power_of_two(n - 1.0 + ROUNDER);
    if x.abs() < 1e-20 { x } else { 2.0 * power.mul_add(rest, power - 0.5) }
}

#[inline(always)]
pub(super) fn tanh(x: f64) -> f64 {
    let Reduced { n, rest } = reduce((2.0 * x.abs()).clamp(0.0, 40.0));
    let power = power_of_two(n + ROUNDER);
    let grown = power.mul_add(rest, power - 1.0);
    (grown / (grown + 2.0)).copysign(x)
}

#[inline(always)]
pub(super) fn log(x: f64) -> f64 {
    let is_subnormal = x < f64::MIN_POSITIVE;
    let bits = (if is_subnormal { x * 18_014_398_509_481_984.0 } else { x }).to_bits();
    // The biased exponent that leaves the mantissa near 1.
    let exponent = bits.wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let f = f64::from_bits(bits.wrapping_sub(exponent.wrapping_sub(1023) << 52)) - 1.0;
    let n = f64::from_bits(ROUNDER.to_bits() | exponent)
        - ROUNDER
        - if is_subnormal { 1077.0 } else { 1023.0 };
    // ln(1 + f) is 2 atanh(s), and 2s is f - fs.
    let s = f / (2.0 + f);
    let series = [
        2.0 / 3.0,
        2.0 / 5.0,
        2.0 / 7.0,
        2.0 / 9.0,
        2.0 / 11.0,
        2.0 / 13.0,
        2.0 / 15.0,
        2.0 / 17.0,
        2.0 / 19.0,
        2.0 / 21.0,
    ];
    let tail = (s * s).mul_add(polynomial(s * s, series), -f);
    let ordinary = n.mul_add(LN_2, f + s.mul_add(tail, n * LN_2_REST));
    let positive = if x < f64::INFINITY { ordinary } else { x };
    let other = if x == 0.0 { f64::NEG_INFINITY } else { f64::NAN };
    if x > 0.0 { positive } else { other }
}

#[inline(always)]
pub(super) fn log1p(x: f64) -> f64 {
    // The second term makes up for what the sum has lost.
    let sum = 1.0 + x;
    let lost = if (x > -1.0) & (x < 2.0) { (x - (sum - 1.0)) / sum } else { 0.0 };
    if x == 0.0 { x } else { log(sum) + lost }
}

/// The sine and the cosine.
#[inline(always)]
pub(super) fn sin_cos(x: f64) -> [f64; 2] {
    let shifted = x.abs().mul_add(FRAC_2_PI, ROUNDER);
    let n = shifted - ROUNDER;
    let r = n
        .mul_add(-FRAC_PI_2_REST[1], n.mul_add(-FRAC_PI_2_REST[0], n.mul_add(-FRAC_PI_2, x.abs())));
    let square = r * r;
    let sine =
        (-r * square).mul_add(polynomial(square, const { inverse_factorials::<8>(3, 2, -1.0) }), r);
    let cosine =
        (-square).mul_add(polynomial(square, const { inverse_factorials::<8>(2, 2, -1.0) }), 1.0);
    let in_quadrant = |quadrant: u64, sign: u64| {
        let value = if quadrant & 1 == 0 { sine } else { cosine };
        f64::from_bits(value.to_bits() ^ (((quadrant << 62) ^ sign) & (1 << 63)))
    };
    [in_quadrant(shifted.to_bits(), x.to_bits()), in_quadrant(shifted.to_bits().wrapping_add(1), 0)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn within_three_units_of_the_standard_librarys() {
        type Function = fn(f64) -> f64;
        let functions: [(&str, Function, Function); 7] = [
            ("exp", exp, f64::exp),
            ("expm1", expm1, f64::exp_m1),
            ("tanh", tanh, f64::tanh),
            ("log", log, f64::ln),
            ("log1p", log1p, f64::ln_1p),
            ("sin", |x| sin_cos(x)[0], f64::sin),
            ("cos", |x| sin_cos(x)[1], f64::cos),
        ];
        let mut rng = fastrand::Rng::with_seed(0);
        let mut samples = vec![
            0.0,
            1.0,
            f64::NAN,
            f64::INFINITY,
            f64::MAX,
            f64::MIN_POSITIVE,
            5e-324,
            709.78,
            709.79,
            745.1,
            745.2,
        ];
        for _ in 0..20_000 {
            samples.extend([
                f64::from_bits(rng.u64(..)),
                3.0 * rng.f64(),
                750.0 * rng.f64(),
                1.0 + 1e-6 * rng.f64(),
                f64::from(rng.u32(..1 << 29)) * FRAC_PI_2,
            ]);
        }
        for (name, ours, theirs) in functions {
            for x in samples.iter().flat_map(|&x| [x, -x]) {
                if ["sin", "cos"].contains(&name) && x.abs() > MAX_FAST_ANGLE {
                    continue;
                }
                let [found, expected] = [ours(x), theirs(x)];
                let is_close = found.to_bits().abs_diff(expected.to_bits()) <= 3;
                assert!(
                    is_close || (found.is_nan() && expected.is_nan()),
                    "{name}({x:e}) is {found:e}, not {expected:e}"
                );
            }
        }
    }
}
