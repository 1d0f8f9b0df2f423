// The primitives on f64, for devices that have the type.

// naga has no bitcast of an f64, so special values go through f32.
fn is_nan_f64(x: f64) -> bool { return is_nan(f32(x)); }
fn is_ordered_f64(a: f64, b: f64) -> bool { return is_ordered(f32(a), f32(b)); }
fn nan_f64() -> f64 { return f64(from_bits(F32_NAN)); }
fn one_f64() -> f64 { return 1.0lf; }
fn lowest_f64() -> f64 { return f64(lowest_f32()); }
fn highest_f64() -> f64 { return f64(highest_f32()); }

fn neg_f64(x: f64) -> f64 { return -x; }
fn abs_f64(x: f64) -> f64 { return abs(x); }
fn sqrt_f64(x: f64) -> f64 { return sqrt(x); }
fn floor_f64(x: f64) -> f64 { return floor(x); }
fn ceil_f64(x: f64) -> f64 { return ceil(x); }
fn add_f64(a: f64, b: f64) -> f64 { return a + b; }
fn sub_f64(a: f64, b: f64) -> f64 { return a - b; }
fn mul_f64(a: f64, b: f64) -> f64 { return a * b; }
fn div_f64(a: f64, b: f64) -> f64 { return a / b; }
fn copysign_f64(a: f64, b: f64) -> f64 { return select(a, -a, sign_bit(f32(a)) != sign_bit(f32(b))); }
fn minimum_f64(a: f64, b: f64) -> f64 { return select(nan_f64(), min(a, b), is_ordered_f64(a, b)); }
fn maximum_f64(a: f64, b: f64) -> f64 { return select(nan_f64(), max(a, b), is_ordered_f64(a, b)); }
fn equal_f64(a: f64, b: f64) -> u32 { return u32(is_ordered_f64(a, b) & (a == b)); }
fn less_f64(a: f64, b: f64) -> u32 { return u32(is_ordered_f64(a, b) & (a < b)); }
fn less_equal_f64(a: f64, b: f64) -> u32 { return u32(is_ordered_f64(a, b) & (a <= b)); }

alias Double = f64;
fn round_f64(x: f64) -> f64 { return anygpu_round_f64_N(x); }

// WGSL has none of these for f64. The C writer gives each `libm_` function the C library's body, and
// other routes refuse them before compiling.
fn libm_exp(x: f64) -> f64 { return nan_f64(); }
fn libm_log(x: f64) -> f64 { return nan_f64(); }
fn libm_log2(x: f64) -> f64 { return nan_f64(); }
fn libm_log10(x: f64) -> f64 { return nan_f64(); }
fn libm_sin(x: f64) -> f64 { return nan_f64(); }
fn libm_cos(x: f64) -> f64 { return nan_f64(); }
fn libm_tanh(x: f64) -> f64 { return nan_f64(); }
fn libm_tan(x: f64) -> f64 { return nan_f64(); }
fn libm_log1p(x: f64) -> f64 { return nan_f64(); }
fn libm_expm1(x: f64) -> f64 { return nan_f64(); }
fn libm_atan2(x: f64, y: f64) -> f64 { return nan_f64(); }
fn libm_fmod(x: f64, y: f64) -> f64 { return nan_f64(); }
fn libm_pow(x: f64, y: f64) -> f64 { return nan_f64(); }

fn exp_f64(x: f64) -> f64 { return libm_exp(x); }
fn log_f64(x: f64) -> f64 { return libm_log(x); }
fn log2_f64(x: f64) -> f64 { return libm_log2(x); }
fn log10_f64(x: f64) -> f64 { return libm_log10(x); }
fn sin_f64(x: f64) -> f64 { return libm_sin(x); }
fn cos_f64(x: f64) -> f64 { return libm_cos(x); }
fn tanh_f64(x: f64) -> f64 { return libm_tanh(x); }
fn tan_f64(x: f64) -> f64 { return libm_tan(x); }
fn log1p_f64(x: f64) -> f64 { return libm_log1p(x); }
fn expm1_f64(x: f64) -> f64 { return libm_expm1(x); }
fn atan2_f64(x: f64, y: f64) -> f64 { return libm_atan2(x, y); }
fn fmod_f64(x: f64, y: f64) -> f64 { return libm_fmod(x, y); }
fn pow_f64(x: f64, y: f64) -> f64 { return libm_pow(x, y); }

// erf x = 2 / sqrt(pi) * exp(-x^2) * (x + 2x^3 / 3 + 4x^5 / 15 + ..), where no terms cancel.
fn erf_f64(x: f64) -> f64 {
    if is_nan_f64(x) { return x; }
    if abs(x) > 6.0 { return sign(x); }
    var term = x;
    var sum = x;
    for (var n = 3.0lf; abs(term) > abs(sum) * 1e-17; n += 2.0) {
        term *= 2.0 * x * x / n;
        sum += term;
    }
    return clamp(1.1283791670955126 * exp_f64(-x * x) * sum, -1.0lf, 1.0lf);
}

fn f32_to_f64(x: f32) -> f64 { return f64(x); }
fn i32_to_f64(x: i32) -> f64 { return f64(x); }
fn u32_to_f64(x: u32) -> f64 { return f64(x); }
fn i64_to_f64(x: Long) -> f64 { return f64(i32(x.y)) * 4294967296.0 + f64(x.x); }
fn u64_to_f64(x: Long) -> f64 { return f64(x.y) * 4294967296.0 + f64(x.x); }

fn f64_to_f32(x: f64) -> f32 { return f32(x); }
fn f64_to_i32(x: f64) -> i32 { return select(i32(clamp(x, -2147483648.0lf, 2147483647.0lf)), 0, is_nan_f64(x)); }
fn f64_to_u32(x: f64) -> u32 { return select(u32(clamp(x, 0.0lf, 4294967295.0lf)), 0u, is_nan_f64(x)); }
fn f64_to_bool(x: f64) -> u32 { return 1u - equal_f64(x, 0.0lf); }

fn f64_to_u64(x: f64) -> Long {
    if is_nan_f64(x) || x <= 0.0 { return Long(); }
    if x >= 18446744073709551616.0 { return ~Long(); }
    let high = floor(x * 0x1p-32);
    return Long(u32(x - high * 4294967296.0), u32(high));
}

fn f64_to_i64(x: f64) -> Long {
    let size = f64_to_u64(abs(x));
    if i32(size.y) < 0 { return select(highest_i64(), lowest_i64(), x < 0.0); }
    return select(size, neg_i64(size), x < 0.0);
}
