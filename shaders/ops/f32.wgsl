// The primitives on f32.
//
// WGSL's own functions may be far less exact than ours must be, and may assume that no value is
// NaN or infinite. So special values are told by their bits, and the functions are built from
// arithmetic. scripts/fit_polynomials.py derives the coefficients.

const F32_INFINITY = 0x7f800000u;
const F32_NAN = 0x7fc00000u;
const F32_SIGN = 0x80000000u;

// ln 2, split so that the first part times any exponent is exact.
const LN_2_HIGH = 0.693359375;
const LN_2_LOW = -2.1219444e-4;
const LN_2 = 0.69314718;
const LOG2_E = 1.44269504;
// Split likewise.
const LOG10_2_HIGH = 0.30078125;
const LOG10_2_LOW = 2.4874566e-4;
const LOG10_E = 0.43429448;

// A constant expression may not be infinite, but a function's result may.
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
// naga would print this as a literal that rounds up, and that Tint refuses as out of range.
fn least_finite() -> f32 { return from_bits(0xff7fffffu); }
fn magnitude(x: f32) -> u32 { return bitcast<u32>(x) & ~F32_SIGN; }
fn sign_bit(x: f32) -> u32 { return bitcast<u32>(x) & F32_SIGN; }
fn is_nan(x: f32) -> bool { return magnitude(x) > F32_INFINITY; }
fn is_ordered(a: f32, b: f32) -> bool { return max(magnitude(a), magnitude(b)) <= F32_INFINITY; }

fn one_f32() -> f32 { return 1.0; }
fn lowest_f32() -> f32 { return from_bits(F32_SIGN | F32_INFINITY); }
fn highest_f32() -> f32 { return from_bits(F32_INFINITY); }

fn neg_f32(x: f32) -> f32 { return -x; }
fn abs_f32(x: f32) -> f32 { return from_bits(magnitude(x)); }
fn sqrt_f32(x: f32) -> f32 { return select(sqrt(x), x, (magnitude(x) == 0u) | (bitcast<u32>(x) == F32_INFINITY)); }
fn floor_f32(x: f32) -> f32 { return floor(x); }
fn ceil_f32(x: f32) -> f32 { return ceil(x); }
fn round_f32(x: f32) -> f32 { return round(x); }
fn add_f32(a: f32, b: f32) -> f32 { return a + b; }
fn sub_f32(a: f32, b: f32) -> f32 { return a - b; }
fn mul_f32(a: f32, b: f32) -> f32 { return a * b; }
fn copysign_f32(a: f32, b: f32) -> f32 { return from_bits(magnitude(a) | sign_bit(b)); }

// A GPU multiplies by the reciprocal, which is subnormal, and so lost, for the largest divisors.
// Fast maths may also refine it by a step that makes NaN of zero's and infinity's.
fn div_f32(a: f32, b: f32) -> f32 {
    let shrink = select(1.0, 0.25, magnitude(b) > 0x7e000000u);
    let is_extreme = (magnitude(b) == 0u) | (magnitude(b) == F32_INFINITY);
    return select((a * shrink) / (b * shrink), a * from_bits(bitcast<u32>(b) ^ F32_INFINITY), is_extreme);
}

fn minimum_f32(a: f32, b: f32) -> f32 { return select(from_bits(F32_NAN), min(a, b), is_ordered(a, b)); }
fn maximum_f32(a: f32, b: f32) -> f32 { return select(from_bits(F32_NAN), max(a, b), is_ordered(a, b)); }
fn equal_f32(a: f32, b: f32) -> u32 { return u32(is_ordered(a, b) & (a == b)); }
fn less_f32(a: f32, b: f32) -> u32 { return u32(is_ordered(a, b) & (a < b)); }
fn less_equal_f32(a: f32, b: f32) -> u32 { return u32(is_ordered(a, b) & (a <= b)); }

fn rank_f32(position: u32, x: f32) -> Long {
    let order = select(magnitude(x), 0u - magnitude(x), sign_bit(x) != 0u);
    return Long(position, select(order, F32_SIGN, is_nan(x)));
}

fn power_of_two(n: i32) -> f32 { return from_bits(u32(n + 127) << 23u); }

// For |r| < 0.36.
fn expm1_near_zero(r: f32) -> f32 {
    return r + r * r * (0.5 + r * (0.16666494 + r * (0.04166613 + r * (0.008371696 + r * 0.0013955354))));
}

// e^r * 2^n, likewise.
fn scaled_exp(r: f32, n: i32) -> f32 {
    // Two steps, so that the result may overflow or be subnormal.
    let first = clamp(n, -125, 127);
    let scaled = from_bits(bitcast<u32>(1.0 + expm1_near_zero(r)) + (u32(first) << 23u));
    return scaled * power_of_two(clamp(n - first, -126, 127));
}

fn exp_f32(x: f32) -> f32 {
    let bounded = clamp(x, -110.0, 90.0);
    let n = round(bounded * LOG2_E);
    return select(scaled_exp((bounded - n * LN_2_HIGH) - n * LN_2_LOW, i32(n)), x, is_nan(x));
}

fn expm1_f32(x: f32) -> f32 {
    return select(exp_f32(x) - 1.0, expm1_near_zero(x), magnitude(x) < magnitude(0.34));
}

// ln(1 + f) - f, for f from -0.29 to 0.41.
fn log_tail(f: f32) -> f32 {
    let high = -0.1661115 + f * (0.14163469 + f * (-0.13208795 + f * (0.13004833 - f * 0.078233816)));
    return f * f * (-0.49999988 + f * (0.33333308 + f * (-0.25001523 + f * (0.20003016 + f * high))));
}

// ln |x| = exponent * ln 2 + fraction + tail, where the first two numbers are exact.
struct Logarithm { exponent: f32, fraction: f32, tail: f32 }

fn logarithm(x: f32) -> Logarithm {
    let is_subnormal = magnitude(x) < 0x00800000u;
    let bits = select(magnitude(x), bitcast<u32>(f32(magnitude(x))), is_subnormal);
    let exponent = i32(bits - 0x3f3504f3u) >> 23u;
    let f = from_bits(bits - (u32(exponent) << 23u)) - 1.0;
    return Logarithm(f32(exponent - select(0, 149, is_subnormal)), f, log_tail(f));
}

// Any logarithm of x, given what it is if x is positive and finite.
fn logarithm_or_special(x: f32, ordinary: f32) -> f32 {
    var result = select(ordinary, x, magnitude(x) >= F32_INFINITY);
    result = select(result, from_bits(F32_NAN), sign_bit(x) != 0u);
    return select(result, lowest_f32(), magnitude(x) == 0u);
}

fn log_f32(x: f32) -> f32 {
    let ln = logarithm(x);
    return logarithm_or_special(x, ln.exponent * LN_2_HIGH + (ln.fraction + (ln.tail + ln.exponent * LN_2_LOW)));
}

fn log2_f32(x: f32) -> f32 {
    let ln = logarithm(x);
    return logarithm_or_special(x, ln.exponent + (ln.fraction + ln.tail) * LOG2_E);
}

fn log10_f32(x: f32) -> f32 {
    let ln = logarithm(x);
    let low = (ln.fraction + ln.tail) * LOG10_E + ln.exponent * LOG10_2_LOW;
    return logarithm_or_special(x, ln.exponent * LOG10_2_HIGH + low);
}

fn log1p_f32(x: f32) -> f32 {
    return select(log_f32(1.0 + x), x + log_tail(x), magnitude(x) < magnitude(0.29));
}

// The leading 12 bits, so that a product of two is exact.
fn head(x: f32) -> f32 { return from_bits(bitcast<u32>(x) & 0xfffff000u); }

// |x|^y, for x and y that are not NaN. The exponent multiplies any error in the logarithm, so the
// large parts of their product are kept exact.
fn pow_magnitude(x: f32, y: f32) -> f32 {
    let ln = logarithm(x);
    let is_extreme = (magnitude(x) == 0u) | (max(magnitude(x), magnitude(y)) == F32_INFINITY);
    if is_extreme || abs(y * (ln.exponent * LN_2 + ln.fraction + ln.tail)) > 110.0 {
        let grows = (magnitude(x) > 0x3f800000u) == (sign_bit(y) == 0u);
        return select(0.0, highest_f32(), grows);
    }
    let rest = y - head(y);
    let octaves = round(head(y) * ln.exponent);
    let large = head(y) * head(ln.fraction);
    let small = ((head(y) * ln.exponent - octaves) + rest * ln.exponent) * LN_2
        + head(y) * (ln.fraction - head(ln.fraction)) + rest * ln.fraction + y * ln.tail;
    let n = round((large + small) * LOG2_E);
    return scaled_exp((large - n * LN_2_HIGH) + (small - n * LN_2_LOW), i32(n + octaves));
}

fn pow_f32(x: f32, y: f32) -> f32 {
    if magnitude(y) == 0u || bitcast<u32>(x) == 0x3f800000u { return 1.0; }
    if !is_ordered(x, y) { return from_bits(F32_NAN); }
    // People expect these to be exact.
    if y == 1.0 { return x; }
    if y == 2.0 { return x * x; }
    if y == 3.0 { return x * x * x; }
    let is_huge = magnitude(y) >= 0x4b800000u;
    let is_whole = is_huge | (floor(y) == y);
    if x < 0.0 && magnitude(x) < F32_INFINITY && !is_whole { return from_bits(F32_NAN); }
    let is_odd = is_whole & !is_huge & (floor(y * 0.5) != y * 0.5);
    let size = select(pow_magnitude(x, y), 1.0, magnitude(x) == 0x3f800000u);
    return from_bits(bitcast<u32>(size) | select(0u, sign_bit(x), is_odd));
}

// 32 bits of 1 / 2pi, starting `skip` bits in. The first 64 are zeros before the point.
fn inverse_tau_bits(skip: u32) -> u32 {
    var words = array(0u, 0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau);
    let word = skip / 32u;
    return (words[word] << (skip % 32u)) | ((words[word + 1u] >> 1u) >> (31u - skip % 32u));
}

// |x| is this times 2^(biased_exponent(x) - 150).
fn mantissa(x: f32) -> u32 { return magnitude(x) - ((biased_exponent(x) - 1u) << 23u); }
fn biased_exponent(x: f32) -> u32 { return max(magnitude(x) >> 23u, 1u); }

// |x| as a 64-bit fraction of a turn. Integers keep this exact for angles of any size.
fn fine_turns(x: f32) -> Long {
    let skip = max(biased_exponent(x), 86u) - 86u;
    let product = mul_i64(Long(mantissa(x), 0u), Long(inverse_tau_bits(skip + 32u), inverse_tau_bits(skip)));
    return add_i64(product, Long(multiply_high(mantissa(x), inverse_tau_bits(skip + 64u)), 0u));
}

// Its first 32 bits, nearly.
fn turns(x: f32) -> u32 {
    let skip = max(biased_exponent(x), 86u) - 86u;
    return mantissa(x) * inverse_tau_bits(skip) + multiply_high(mantissa(x), inverse_tau_bits(skip + 32u));
}

// For |r| <= pi / 2.
fn sin_near_zero(r: f32) -> f32 {
    let t = r * r;
    let tail = -0.16666661 + t * (0.008333088 + t * (-0.00019811113 + t * 2.6089326e-6));
    return clamp(r + r * t * tail, -1.0, 1.0);
}

fn sin_of_turns(angle: u32) -> f32 {
    let far_side = (angle + 0x40000000u) & F32_SIGN;
    return from_bits(bitcast<u32>(sin_near_zero(f32(i32(angle ^ far_side)) * 1.46291808e-9)) ^ far_side);
}

fn sin_f32(x: f32) -> f32 {
    let reduced = from_bits(bitcast<u32>(sin_of_turns(turns(x))) ^ sign_bit(x));
    let finite = select(reduced, sin_near_zero(x), abs(x) < 1.5);
    return select(finite, from_bits(F32_NAN), magnitude(x) >= F32_INFINITY);
}

fn cos_f32(x: f32) -> f32 {
    return select(sin_of_turns(turns(x) + 0x40000000u), from_bits(F32_NAN), magnitude(x) >= F32_INFINITY);
}

// Near a pole all depends on the distance to it, so the angle is taken from the nearest quarter turn.
fn tan_f32(x: f32) -> f32 {
    let angle = fine_turns(x);
    let quarter = (angle.y + 0x20000000u) & 0xc0000000u;
    let is_small = magnitude(x) < magnitude(0.75);
    let r = select(i64_to_f32(Long(angle.x, angle.y - quarter)) * 3.40612158e-19, abs(x), is_small);
    let sine = sin_near_zero(r);
    let cosine = sqrt(1.0 - sine * sine);
    let tangent = select(-cosine / sine, sine / cosine, is_small | ((quarter & 0x40000000u) == 0u));
    return select(from_bits(bitcast<u32>(tangent) ^ sign_bit(x)), from_bits(F32_NAN), magnitude(x) >= F32_INFINITY);
}

fn atan2_f32(y: f32, x: f32) -> f32 {
    const QUARTER_PI = 0.785398163;
    let less = min(magnitude(x), magnitude(y));
    let more = max(magnitude(x), magnitude(y));
    var ratio = select(div_f32(from_bits(less), from_bits(more)), 0.0, (less == 0u) | (more == F32_INFINITY));
    ratio = select(ratio, 1.0, (less == more) & (less != 0u));
    // Taylor's series, about 0 or about 1.
    let is_large = ratio > 0.41421356;
    let r = select(ratio, (ratio - 1.0) / (ratio + 1.0), is_large);
    let t = r * r;
    let tail = -1.0 / 3.0 + t * (1.0 / 5.0 + t * (-1.0 / 7.0 + t * (1.0 / 9.0 + t * (-1.0 / 11.0 + t * (1.0 / 13.0)))));
    var angle = r + r * t * tail + select(0.0, QUARTER_PI, is_large);
    angle = select(angle, 2.0 * QUARTER_PI - angle, magnitude(y) > magnitude(x));
    angle = select(angle, 4.0 * QUARTER_PI - angle, sign_bit(x) != 0u);
    return select(from_bits(F32_NAN), from_bits(magnitude(angle) | sign_bit(y)), is_ordered(x, y));
}

// a * b mod m, for a and b below m, and m below 2^24. The quotient's estimate is off by only a few.
fn multiply_modulo(a: u32, b: u32, m: u32) -> u32 {
    return (a * b - u32(f32(a) * f32(b) / f32(m)) * m + 64u * m) % m;
}

// Exact, since it works on the mantissas.
fn fmod_f32(x: f32, y: f32) -> f32 {
    if !is_ordered(x, y) || magnitude(x) == F32_INFINITY || magnitude(y) == 0u { return from_bits(F32_NAN); }
    if magnitude(x) < magnitude(y) { return x; }
    let m = mantissa(y);
    let shift = biased_exponent(x) - biased_exponent(y);
    var power = (1u << (shift >> 3u)) % m;
    for (var i = 0u; i < 3u; i++) { // unroll
        power = (multiply_modulo(power, power, m) << ((shift >> (2u - i)) & 1u)) % m;
    }
    let rest = f32(multiply_modulo(mantissa(x) % m, power, m)) * 0x1p-23f;
    return from_bits(bitcast<u32>(rest * from_bits(biased_exponent(y) << 23u)) | sign_bit(x));
}

// An odd function that is `inside` up to `edge`, and 1 from there on.
fn saturating(x: f32, inside: f32, edge: f32) -> f32 {
    let outside = select(from_bits(0x3f800000u | sign_bit(x)), x, is_nan(x));
    return select(outside, clamp(inside, -1.0, 1.0), magnitude(x) <= magnitude(edge));
}

fn tanh_f32(x: f32) -> f32 {
    let t = x * x;
    let above = 1.0 + t * (0.13381016 + t * (0.003495576 + t * (2.0608886e-5 + t * 1.3354397e-8)));
    let below = 1.0 + t * (0.4671433 + t * (0.025876937 + t * (0.00032856152 + t * 7.776448e-7)));
    return saturating(x, x * above / below, 9.0);
}

fn erf_f32(x: f32) -> f32 {
    let t = x * x;
    let above = 1.1283792 + t * (0.18966608 + t * (0.052667975 + t * (0.0037383127 + t * (0.00028506128 + t * 2.066476e-6))));
    let below = 1.0 + t * (0.50141996 + t * (0.113818645 + t * (0.014914209 + t * (0.0011573678 + t * 3.8270002e-5))));
    return saturating(x, x * above / below, 3.87);
}

// Casts to integers saturate, and NaN gives 0. WGSL's own stop at the last float in range, and
// through OpenGL they do not stop at all.
fn f32_to_i32(x: f32) -> i32 { return select(select(i32(max(x, -2147483648.0)), 2147483647, x >= 2147483648.0), 0, is_nan(x)); }
fn f32_to_u32(x: f32) -> u32 { return select(select(u32(max(x, 0.0)), 0xffffffffu, x >= 4294967296.0), 0u, is_nan(x)); }
fn f32_to_bool(x: f32) -> u32 { return u32(magnitude(x) != 0u); }

fn f32_to_i64(x: f32) -> Long {
    if is_nan(x) { return Long(); }
    if magnitude(x) >= 0x5f000000u { return select(highest_i64(), lowest_i64(), sign_bit(x) != 0u); }
    let high = floor(abs(x) * 0x1p-32f);
    let size = Long(u32(abs(x) - high * 0x1p32f), u32(high));
    return select(size, neg_i64(size), sign_bit(x) != 0u);
}

fn f32_to_u64(x: f32) -> Long {
    if is_nan(x) || x <= 0.0 { return Long(); }
    if x >= 0x1p64f { return ~Long(); }
    let high = floor(x * 0x1p-32f);
    return Long(u32(x - high * 0x1p32f), u32(high));
}
