// The primitives that only integers have: on bits, and floor division. Builds on integer.wgsl.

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

fn right_shift_i64(signed_x: Long, count: Long) -> Long {
    let n = shift_count(count);
    let sign = Long(u32(i32(signed_x.y) >> 31u));
    let x = signed_x ^ sign;
    return sign ^ Long(right_shift_u32(x.x, n) | left_shift_u32(x.y, 32u - n) | right_shift_u32(x.y, n - 32u), right_shift_u32(x.y, n));
}

fn unsigned_to_f32(x: Long) -> f32 { return f32(x.y) * 0x1p32f + f32(x.x); }

fn floor_divide_i64(a: Long, b: Long) -> Long {
    if all(b == Long()) { return b; }
    let is_negative = i32(a.y ^ b.y) < 0;
    let divisor = abs_i64(b);
    var rest = abs_i64(a);
    var quotient = Long();
    // Each estimate falls a little short, and gains 19 bits.
    let reciprocal = 0.999999 / unsigned_to_f32(divisor);
    for (var i = 0u; i < 4u; i++) { // unroll
        let part = f32_to_i64(unsigned_to_f32(rest) * reciprocal);
        quotient = add_i64(quotient, part);
        rest = sub_i64(rest, mul_i64(part, divisor));
    }
    let goes_again = 1u - less_i64(rest ^ lowest_i64(), divisor ^ lowest_i64());
    let is_exact = all(rest == Long()) | all(rest == divisor);
    quotient = add_i64(quotient, Long(goes_again + u32(is_negative & !is_exact), 0u));
    return select(quotient, neg_i64(quotient), is_negative);
}
