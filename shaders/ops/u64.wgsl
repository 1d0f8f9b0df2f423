// The primitives on u64 that those on i64 do not need. Most are the same. Builds on bits.wgsl.

fn one_u64() -> Long { return one_i64(); }
fn lowest_u64() -> Long { return Long(); }
fn highest_u64() -> Long { return ~Long(); }
fn neg_u64(x: Long) -> Long { return neg_i64(x); }
fn abs_u64(x: Long) -> Long { return x; }
fn add_u64(a: Long, b: Long) -> Long { return add_i64(a, b); }
fn sub_u64(a: Long, b: Long) -> Long { return sub_i64(a, b); }
fn mul_u64(a: Long, b: Long) -> Long { return mul_i64(a, b); }
fn minimum_u64(a: Long, b: Long) -> Long { return select(a, b, less_u64(b, a) != 0u); }
fn maximum_u64(a: Long, b: Long) -> Long { return select(a, b, less_u64(a, b) != 0u); }
fn equal_u64(a: Long, b: Long) -> u32 { return equal_i64(a, b); }
fn less_equal_u64(a: Long, b: Long) -> u32 { return 1u - less_u64(b, a); }
fn bitwise_and_u64(a: Long, b: Long) -> Long { return a & b; }
fn bitwise_or_u64(a: Long, b: Long) -> Long { return a | b; }
fn bitwise_xor_u64(a: Long, b: Long) -> Long { return a ^ b; }
fn left_shift_u64(x: Long, count: Long) -> Long { return left_shift_i64(x, count); }

fn i32_to_u64(x: i32) -> Long { return i32_to_i64(x); }
fn u32_to_u64(x: u32) -> Long { return u32_to_i64(x); }
fn i64_to_u64(x: Long) -> Long { return x; }
fn u64_to_i64(x: Long) -> Long { return x; }
fn u64_to_i32(x: Long) -> i32 { return i64_to_i32(x); }
fn u64_to_u32(x: Long) -> u32 { return i64_to_u32(x); }
fn u64_to_bool(x: Long) -> u32 { return i64_to_bool(x); }
