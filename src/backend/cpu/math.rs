//! f32 functions without branches or calls, so that loops over them vectorise.
//!
//! `scripts/fit_polynomials.py` derives the coefficients, which `shaders/ops/f32.wgsl` shares.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_4, LOG2_E, LOG10_E};

use ndarray::NdFloat as Float;

/// ln 2 and log10 2, split so that the first part times any exponent is exact.
const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
const LOG10_2: [f32; 2] = [0.300_781_25, 2.487_456_6e-4];

/// Adding this leaves a small number's nearest integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;
const WIDE_ROUNDER: f64 = 6_755_399_441_055_744.0;

/// `a * b + c`. `FUSED` says that the CPU has an instruction for it; a library call would be slow.
#[inline(always)]
fn mul_add<const FUSED: bool, T: Float>(a: T, b: T, c: T) -> T {
    if FUSED { a.mul_add(b, c) } else { a * b + c }
}

macro_rules! polynomial {
    ($x:expr; $c:expr) => { $c };
    ($x:expr; $c:expr, $($rest:expr),+) => { mul_add::<FUSED, _>($x, polynomial!($x; $($rest),+), $c) };
}

/// `x * 2^n`, in two steps so that the result may overflow or be subnormal.
#[inline(always)]
fn scale(x: f32, n: i32) -> f32 {
    let power = |n: i32| f32::from_bits((n.wrapping_add(127) as u32) << 23);
    x * power(n >> 1) * power(n.wrapping_sub(n >> 1))
}

/// `(exp(r) - 1) / r`, near zero.
#[inline(always)]
fn exp_slope<const FUSED: bool>(r: f32) -> f32 {
    polynomial!(r; 1.0, 0.5, 0.166_664_94, 0.041_666_13, 0.008_371_696, 0.001_395_535_4)
}

#[inline(always)]
pub(super) fn expm1<const FUSED: bool>(x: f32) -> f32 {
    let near = x * exp_slope::<FUSED>(x);
    let far = exp::<FUSED>(x) - 1.0;
    if x.abs() < 0.34 { near } else { far }
}

#[inline(always)]
pub(super) fn exp<const FUSED: bool>(x: f32) -> f32 {
    let x = x.clamp(-110.0, 90.0);
    let shifted = mul_add::<FUSED, _>(x, LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = mul_add::<FUSED, _>(n, -LN_2[1], mul_add::<FUSED, _>(n, -LN_2[0], x));
    scale(
        mul_add::<FUSED, _>(r, exp_slope::<FUSED>(r), 1.0),
        shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32,
    )
}

/// As [`exp`], of a number that is not above 0. It gives 0 in place of a subnormal, which would be slow
/// to multiply by.
#[inline(always)]
pub(super) fn exp_of_negative<const FUSED: bool>(x: f32) -> f32 {
    let shifted = mul_add::<FUSED, _>(x, LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = mul_add::<FUSED, _>(n, -LN_2[1], mul_add::<FUSED, _>(n, -LN_2[0], x));
    let power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    if x < -80.0 { 0.0 } else { mul_add::<FUSED, _>(r, exp_slope::<FUSED>(r), 1.0) * power }
}

/// A positive, finite number as `mantissa * 2^exponent`, with the mantissa near 1.
struct Parts {
    mantissa: f32,
    exponent: i32,
}

#[inline(always)]
fn split(x: f32) -> Parts {
    let (normal, bias) = if x < f32::MIN_POSITIVE { (x * 16_777_216.0, 24) } else { (x, 0) };
    let exponent = normal.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let mantissa = f32::from_bits(normal.to_bits().wrapping_sub((exponent as u32) << 23));
    Parts { mantissa, exponent: exponent.wrapping_sub(bias) }
}

/// `combine` takes `n`, `f` and `tail`, where `ln x = n ln 2 + f + tail`.
#[inline(always)]
fn logarithm<const FUSED: bool>(x: f32, combine: impl Fn(f32, f32, f32) -> f32) -> f32 {
    let Parts { mantissa, exponent } = split(x);
    let (f, n) = (mantissa - 1.0, exponent as f32);
    let tail = f
        * f
        * polynomial!(f; -0.499_999_88, 0.333_333_08, -0.250_015_23, 0.200_030_16, -0.166_111_5, 0.141_634_69, -0.132_087_95, 0.130_048_33, -0.078_233_816);
    let ordinary = combine(n, f, tail);
    let positive = if x < f32::INFINITY { ordinary } else { x };
    let other = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    if x > 0.0 { positive } else { other }
}

#[inline(always)]
pub(super) fn log<const FUSED: bool>(x: f32) -> f32 {
    logarithm::<FUSED>(x, |n, f, tail| n * LN_2[0] + (f + (tail + n * LN_2[1])))
}

#[inline(always)]
pub(super) fn log2<const FUSED: bool>(x: f32) -> f32 {
    logarithm::<FUSED>(x, |n, f, tail| n + (f + tail) * LOG2_E)
}

#[inline(always)]
pub(super) fn log10<const FUSED: bool>(x: f32) -> f32 {
    logarithm::<FUSED>(x, |n, f, tail| n * LOG10_2[0] + ((f + tail) * LOG10_E + n * LOG10_2[1]))
}

#[inline(always)]
pub(super) fn log1p<const FUSED: bool>(x: f32) -> f32 {
    // The second term makes up for what the sum has lost.
    let sum = 1.0 + x;
    let lost = if (x > -1.0) & (x < 1.0) { (x - (sum - 1.0)) / sum } else { 0.0 };
    log::<FUSED>(sum) + lost
}

/// By Taylor's series, about 0 or about 1.
#[inline(always)]
pub(super) fn atan2<const FUSED: bool>(y: f32, x: f32) -> f32 {
    let is_steep = y.abs() > x.abs();
    let (less, more) = if is_steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    let ratio = if less == more { f32::from(less != 0.0) } else { less / more };
    let (r, start) = if ratio > 0.414_213_56 {
        ((ratio - 1.0) / (ratio + 1.0), FRAC_PI_4)
    } else {
        (ratio, 0.0)
    };
    let angle = start
        + r * polynomial!(r * r; 1.0, -1.0 / 3.0, 1.0 / 5.0, -1.0 / 7.0, 1.0 / 9.0, -1.0 / 11.0, 1.0 / 13.0);
    let angle = if is_steep { 2.0 * FRAC_PI_4 - angle } else { angle };
    (if x.is_sign_negative() { 4.0 * FRAC_PI_4 - angle } else { angle }).copysign(y)
}

/// The low 32 bits of a quotient of 32-bit integers. SIMD divides only floats, and f64 is exact enough.
#[inline(always)]
pub(super) fn floor_divide(a: f64, b: f64) -> u32 {
    ((a / b).floor() + WIDE_ROUNDER).to_bits() as u32
}

/// The logarithm is taken in f64, since the exponent multiplies its error.
#[inline(always)]
pub(super) fn pow<const FUSED: bool>(x: f32, y: f32) -> f32 {
    let base = x.abs();
    let Parts { mantissa, exponent } = split(base);
    let s = (f64::from(mantissa) - 1.0) / (f64::from(mantissa) + 1.0);
    let ln = 2.0
        * s
        * polynomial!(s * s; 1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0, 1.0 / 13.0);
    let log2 = f64::from(exponent) + ln * std::f64::consts::LOG2_E;
    let log2 = if base == 0.0 { f64::NEG_INFINITY } else { log2 };
    let log2 = if base < f32::INFINITY { log2 } else { f64::from(base) };

    let power = (log2 * f64::from(y)).clamp(-160.0, 130.0);
    let shifted = power + WIDE_ROUNDER;
    let r = (power - (shifted - WIDE_ROUNDER)) * std::f64::consts::LN_2;
    let near_one = polynomial!(r; 1.0, 1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0, 1.0 / 40320.0);
    let magnitude = scale(near_one as f32, shifted.to_bits() as i32);
    let magnitude = if base == 1.0 && !y.is_nan() { 1.0 } else { magnitude };

    let whole = y.floor() == y;
    let odd = whole & ((y * 0.5).floor() != y * 0.5);
    let signed = if odd { magnitude.copysign(x) } else { magnitude };
    let real = if (x < 0.0) & (base < f32::INFINITY) & !whole { f32::NAN } else { signed };
    if (x == 1.0) | (y == 0.0) { 1.0 } else { real }
}

/// Past this, [`sin`] and [`cos`] lose accuracy, and the caller must use the standard library's.
pub(super) const MAX_FAST_ANGLE: f32 = 1e7;

/// Likewise for their quotient, which needs each to be exact near its zeros.
pub(super) const MAX_FAST_TANGENT: f32 = 200.0;

/// `sin(x + pi * half_turns)`, reduced in f64.
#[inline(always)]
fn shifted_sin<const FUSED: bool>(x: f32, half_turns: f64) -> f32 {
    let angle = f64::from(x) * std::f64::consts::FRAC_1_PI + half_turns;
    let shifted = angle + WIDE_ROUNDER;
    let r = ((angle - (shifted - WIDE_ROUNDER)) * std::f64::consts::PI) as f32;
    let square = r * r;
    let sine = r + r
        * square
        * polynomial!(square; -0.166_666_61, 0.008_333_088, -0.000_198_111_13, 2.608_932_6e-6);
    f32::from_bits(sine.clamp(-1.0, 1.0).to_bits() ^ ((shifted.to_bits() as u32) << 31))
}

#[inline(always)]
pub(super) fn sin<const FUSED: bool>(x: f32) -> f32 {
    shifted_sin::<FUSED>(x, 0.0)
}

#[inline(always)]
pub(super) fn cos<const FUSED: bool>(x: f32) -> f32 {
    shifted_sin::<FUSED>(x, 0.5)
}

#[inline(always)]
pub(super) fn tanh<const FUSED: bool>(x: f32) -> f32 {
    let t = x * x;
    let above = polynomial!(t; 1.0, 0.133_810_16, 0.003_495_576, 2.060_888_6e-5, 1.335_439_7e-8);
    let below = polynomial!(t; 1.0, 0.467_143_3, 0.025_876_937, 0.000_328_561_52, 7.776_448e-7);
    if t > 81.0 { 1f32.copysign(x) } else { (x * above / below).clamp(-1.0, 1.0) }
}

#[inline(always)]
pub(super) fn erf<const FUSED: bool>(x: f32) -> f32 {
    let t = x * x;
    let above = polynomial!(t; std::f32::consts::FRAC_2_SQRT_PI, 0.189_666_08, 0.052_667_975, 0.003_738_312_7, 0.000_285_061_28, 2.066_476e-6);
    let below = polynomial!(t; 1.0, 0.501_419_96, 0.113_818_645, 0.014_914_209, 0.001_157_367_8, 3.827_000_2e-5);
    if t > 15.0 { 1f32.copysign(x) } else { (x * above / below).clamp(-1.0, 1.0) }
}

/// Threefry-2x32 with 20 rounds (Salmon et al., 2011), on a counter whose second word is 0.
#[inline(always)]
pub(super) fn threefry(counter: u32, key_low: u32, key_high: u32) -> [u32; 2] {
    #[inline(always)]
    fn rounds(
        [mut a, mut b]: [u32; 2],
        rotations: [u32; 4],
        key: [u32; 2],
        number: u32,
    ) -> [u32; 2] {
        for rotation in rotations {
            a = a.wrapping_add(b);
            b = b.rotate_left(rotation) ^ a;
        }
        [a.wrapping_add(key[0]), b.wrapping_add(key[1]).wrapping_add(number)]
    }
    let even = [13, 15, 26, 6];
    let odd = [17, 29, 16, 24];
    let parity = key_low ^ key_high ^ 0x1bd1_1bda;
    let x = rounds([counter.wrapping_add(key_low), key_high], even, [key_high, parity], 1);
    let x = rounds(x, odd, [parity, key_low], 2);
    let x = rounds(x, even, [key_low, key_high], 3);
    let x = rounds(x, odd, [key_high, parity], 4);
    rounds(x, even, [parity, key_low], 5)
}

/// A negative exponent gives the power's whole part, which is 0 unless the base is 1 or -1.
pub(super) fn wrapping_pow(mut base: i64, exponent: i128) -> i64 {
    if exponent < 0 && base != 1 && base != -1 {
        return 0;
    }
    let mut rest = exponent.unsigned_abs() as u64;
    let mut power = 1i64;
    while rest > 0 {
        if rest % 2 == 1 {
            power = power.wrapping_mul(base);
        }
        base = base.wrapping_mul(base);
        rest /= 2;
    }
    power
}
