// Converts f16 with integers. WGSL's own conversions may round either way and drop subnormals, and
// a driver may skip a pair of them.

fn decode_f16(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let subnormal = bitcast<u32>(f32(size) * 0x1p-24f);
    return bitcast<f32>(select(normal, subnormal, size < 0x400u) | ((bits & 0x8000u) << 16u));
}

fn encode_f16(x: f32) -> u32 {
    let normal = min(round_off(magnitude(x) - 0x38000000u, 13u), 0x7c00u);
    let subnormal = u32(round(abs(x) * 0x1p24f));
    let size = select(normal, subnormal, magnitude(x) < 0x38800000u);
    return select(size, 0x7e00u, is_nan(x)) | (sign_bit(x) >> 16u);
}

fn decode_two_f16(word: u32) -> vec2<f32> { return vec2(decode_f16(word & 0xffffu), decode_f16(word >> 16u)); }
fn encode_two_f16(pair: vec2<f32>) -> u32 { return encode_f16(pair.x) | (encode_f16(pair.y) << 16u); }
