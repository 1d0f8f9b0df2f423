// The primitives that only integers have: on bits, floor division and powers. Builds on integer.wgsl.

fn bitwise_and_u32(a: u32, b: u32) -> u32 { return a & b; }
fn bitwise_or_u32(a: u32, b: u32) -> u32 { return a | b; }
fn bitwise_xor_u32(a: u32, b: u32) -> u32 { return a ^ b; }
fn left_shift_u32(x: u32, count: u32) -> u32 { return select(0u, x << (count & 31u), count < 32u); }
fn right_shift_u32(x: u32, count: u32) -> u32 { return select(0u, x >> (count & 31u), count < 32u); }
fn floor_divide_u32(a: u32, b: u32) -> u32 { return select(a / max(b, 1u), 0u, b == 0u); }

fn bitwise_and_i32(a: i32, b: i32) -> i32 { return a & b; }
fn bitwise_or_i32(a: i32, b: i32) -> i32 { return a | b; }
fn bitwise_xor_i32(a: i32, b: i32) -> i32 { return a ^ b; }
fn left_shift_i32(x: i32, count: i32) -> i32 { return i32(left_shift_u32(u32(x), u32(count))); }
fn right_shift_i32(x: i32, count: i32) -> i32 { return x >> min(u32(count), 31u); }

// In a form that does not become `llvm.abs`, which Oclgrind lacks.
fn magnitude_i32(x: i32) -> u32 { return u32(x ^ (x >> 31u)) + (u32(x) >> 31u); }

fn floor_divide_i32(a: i32, b: i32) -> i32 {
    let size = vec2(magnitude_i32(a), magnitude_i32(b));
    let is_negative = (a ^ b) < 0;
    let quotient = floor_divide_u32(size.x + select(0u, size.y - 1u, is_negative), size.y);
    return i32(select(quotient, 0u - quotient, is_negative));
}

fn bitwise_and_i64(a: Long, b: Long) -> Long { return a & b; }
fn bitwise_or_i64(a: Long, b: Long) -> Long { return a | b; }
fn bitwise_xor_i64(a: Long, b: Long) -> Long { return a ^ b; }

// 64 stands for any count that shifts all bits out.
fn shift_count(count: Long) -> u32 { return select(64u, min(count.x, 64u), count.y == 0u); }

// Each difference wraps to a large count where its term does not apply.
fn left_shift_i64(x: Long, count: Long) -> Long {
    let n = shift_count(count);
    return Long(left_shift_u32(x.x, n), left_shift_u32(x.y, n) | right_shift_u32(x.x, 32u - n) | left_shift_u32(x.x, n - 32u));
}

fn right_shift_u64(x: Long, count: Long) -> Long {
    let n = shift_count(count);
    return Long(right_shift_u32(x.x, n) | left_shift_u32(x.y, 32u - n) | right_shift_u32(x.y, n - 32u), right_shift_u32(x.y, n));
}

fn right_shift_i64(x: Long, count: Long) -> Long {
    let sign = Long(u32(i32(x.y) >> 31u));
    return sign ^ right_shift_u64(x ^ sign, count);
}

fn less_u64(a: Long, b: Long) -> u32 { return less_i64(a ^ lowest_i64(), b ^ lowest_i64()); }
fn roughly(x: Long) -> f32 { return f32(x.y) * 0x1p32f + f32(x.x); }

fn floor_divide_u64(a: Long, divisor: Long) -> Long {
    if all(divisor == Long()) { return divisor; }
    var rest = a;
    var quotient = Long();
    // Each estimate falls a little short, and gains 19 bits.
    let reciprocal = 0.999999 / roughly(divisor);
    for (var i = 0u; i < 4u; i++) { // unroll
        let part = f32_to_u64(roughly(rest) * reciprocal);
        quotient = add_i64(quotient, part);
        rest = sub_i64(rest, mul_i64(part, divisor));
    }
    return add_i64(quotient, Long(1u - less_u64(rest, divisor), 0u));
}

fn floor_divide_i64(a: Long, b: Long) -> Long {
    let is_negative = i32(a.y ^ b.y) < 0;
    let to_round_up = select(Long(), sub_i64(abs_i64(b), one_i64()), is_negative);
    let quotient = floor_divide_u64(add_i64(abs_i64(a), to_round_up), abs_i64(b));
    return select(quotient, neg_i64(quotient), is_negative);
}

fn pow_u64(x: Long, exponent: Long) -> Long {
    var power = one_i64();
    var base = x;
    for (var rest = exponent; any(rest != Long()); rest = right_shift_u64(rest, one_i64())) {
        power = select(power, mul_i64(power, base), (rest.x & 1u) != 0u);
        base = mul_i64(base, base);
    }
    return power;
}

// A negative exponent gives the power's whole part.
fn pow_i64(x: Long, exponent: Long) -> Long {
    let is_fraction = (i32(exponent.y) < 0) & any(abs_i64(x) != one_i64());
    return select(pow_u64(x, abs_i64(exponent)), Long(), is_fraction);
}

fn pow_i32(x: i32, exponent: i32) -> i32 { return i32(pow_i64(i32_to_i64(x), i32_to_i64(exponent)).x); }
fn pow_u32(x: u32, exponent: u32) -> u32 { return pow_u64(Long(x, 0u), Long(exponent, 0u)).x; }
