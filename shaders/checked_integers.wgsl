// WGSL's integer division and conversion, for a driver that is given neither rule. There is a copy
// of this for each size, with that size's types and with its number in each name.

fn anygpu_divide_u32_N(a: Unsigned, b: Unsigned) -> Unsigned { return a / max(b, Unsigned(1u)); }
fn anygpu_remainder_u32_N(a: Unsigned, b: Unsigned) -> Unsigned { return a % max(b, Unsigned(1u)); }

fn anygpu_divide_i32_N(a: Signed, b: Signed) -> Signed {
    let size = Signed(anygpu_divide_u32_N(Unsigned(abs(a)), Unsigned(abs(b))));
    return select(size, -size, (a ^ b) < Signed());
}

fn anygpu_remainder_i32_N(a: Signed, b: Signed) -> Signed {
    let size = Signed(anygpu_remainder_u32_N(Unsigned(abs(a)), Unsigned(abs(b))));
    return select(size, -size, a < Signed());
}

// GLSL has no `abs` for these, and would take them as signed.
fn anygpu_abs_u32_N(a: Unsigned) -> Unsigned { return a; }

fn anygpu_convert_i32_N(x: Float) -> Signed { return Signed(clamp(x, Float(-2147483648.0), Float(2147483520.0))); }
fn anygpu_convert_u32_N(x: Float) -> Unsigned { return Unsigned(clamp(x, Float(), Float(4294967040.0))); }
