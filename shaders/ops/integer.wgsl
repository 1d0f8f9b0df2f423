// The primitives on i32, u32 and i64. Arithmetic wraps.

fn lowest_i32() -> i32 { return -2147483648; }
fn highest_i32() -> i32 { return 2147483647; }
fn neg_i32(x: i32) -> i32 { return -x; }
fn abs_i32(x: i32) -> i32 { return abs(x); }
fn add_i32(a: i32, b: i32) -> i32 { return a + b; }
fn sub_i32(a: i32, b: i32) -> i32 { return a - b; }
fn mul_i32(a: i32, b: i32) -> i32 { return a * b; }
fn minimum_i32(a: i32, b: i32) -> i32 { return min(a, b); }
fn maximum_i32(a: i32, b: i32) -> i32 { return max(a, b); }
fn equal_i32(a: i32, b: i32) -> u32 { return u32(a == b); }
fn less_i32(a: i32, b: i32) -> u32 { return u32(a < b); }
fn less_equal_i32(a: i32, b: i32) -> u32 { return u32(a <= b); }
fn rank_i32(position: u32, x: i32) -> Long { return Long(position, u32(x)); }
fn i32_to_f32(x: i32) -> f32 { return f32(x); }
fn i32_to_u32(x: i32) -> u32 { return u32(x); }
fn i32_to_i64(x: i32) -> Long { return Long(u32(x), u32(x >> 31u)); }
fn i32_to_bool(x: i32) -> u32 { return u32(x != 0); }

fn lowest_u32() -> u32 { return 0u; }
fn highest_u32() -> u32 { return 0xffffffffu; }
fn neg_u32(x: u32) -> u32 { return 0u - x; }
fn abs_u32(x: u32) -> u32 { return x; }
fn add_u32(a: u32, b: u32) -> u32 { return a + b; }
fn sub_u32(a: u32, b: u32) -> u32 { return a - b; }
fn mul_u32(a: u32, b: u32) -> u32 { return a * b; }
fn minimum_u32(a: u32, b: u32) -> u32 { return min(a, b); }
fn maximum_u32(a: u32, b: u32) -> u32 { return max(a, b); }
fn equal_u32(a: u32, b: u32) -> u32 { return u32(a == b); }
fn less_u32(a: u32, b: u32) -> u32 { return u32(a < b); }
fn less_equal_u32(a: u32, b: u32) -> u32 { return u32(a <= b); }
fn rank_u32(position: u32, x: u32) -> Long { return Long(position, x ^ 0x80000000u); }
fn u32_to_f32(x: u32) -> f32 { return f32(x); }
fn u32_to_i32(x: u32) -> i32 { return i32(x); }
fn u32_to_i64(x: u32) -> Long { return Long(x, 0u); }
fn u32_to_bool(x: u32) -> u32 { return u32(x != 0u); }

// The upper word of a * b.
fn multiply_high(a: u32, b: u32) -> u32 {
    let first = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u);
}

// An i64 as its low and high words, so that every device has it.
alias Long = vec2<u32>;

fn one_i64() -> Long { return Long(1u, 0u); }
fn lowest_i64() -> Long { return Long(0u, 0x80000000u); }
fn highest_i64() -> Long { return ~lowest_i64(); }
fn neg_i64(x: Long) -> Long { return sub_i64(Long(), x); }
fn abs_i64(x: Long) -> Long { return select(x, neg_i64(x), i32(x.y) < 0); }
fn add_i64(a: Long, b: Long) -> Long { return Long(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }
fn sub_i64(a: Long, b: Long) -> Long { return Long(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }
fn mul_i64(a: Long, b: Long) -> Long { return Long(a.x * b.x, multiply_high(a.x, b.x) + a.x * b.y + a.y * b.x); }
fn minimum_i64(a: Long, b: Long) -> Long { return select(a, b, less_i64(b, a) != 0u); }
fn maximum_i64(a: Long, b: Long) -> Long { return select(a, b, less_i64(a, b) != 0u); }
fn equal_i64(a: Long, b: Long) -> u32 { return u32(all(a == b)); }
fn less_i64(a: Long, b: Long) -> u32 { return u32(select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y)); }
fn less_equal_i64(a: Long, b: Long) -> u32 { return 1u - less_i64(b, a); }
fn position_i64(size: u32, index: Long) -> u32 {
    let from_start = add_i64(index, Long(select(0u, size, i32(index.y) < 0), 0u));
    return select(0xffffffffu, from_start.x, (from_start.y == 0u) & (from_start.x < size));
}
fn i64_to_i32(x: Long) -> i32 { return i32(x.x); }
fn i64_to_u32(x: Long) -> u32 { return x.x; }
fn i64_to_bool(x: Long) -> u32 { return u32((x.x | x.y) != 0u); }

fn u64_to_f32(x: Long) -> f32 {
    if x.y == 0u { return f32(x.x); }
    // The leading 32 bits, with the last one set if any were dropped: then one rounding is right.
    let zeros = countLeadingZeros(x.y);
    let leading = (x.y << zeros) | ((x.x >> 1u) >> (31u - zeros)) | u32((x.x << zeros) != 0u);
    return f32(leading) * power_of_two(32 - i32(zeros));
}

fn i64_to_f32(x: Long) -> f32 {
    let size = u64_to_f32(abs_i64(x));
    return select(size, -size, i32(x.y) < 0);
}
