// Rounds to f16 with integers. WGSL's own conversion may round either way, and a driver may skip a
// conversion there and back.

fn encode_f16(x: f32) -> u32 {
    let normal = min(round_off(magnitude(x) - 0x38000000u, 13u), 0x7c00u);
    let subnormal = u32(round(abs(x) * 0x1p24f));
    let size = select(normal, subnormal, magnitude(x) < 0x38800000u);
    return select(size, 0x7e00u, is_nan(x)) | (sign_bit(x) >> 16u);
}

fn encode_two_f16(pair: vec2<f32>) -> u32 { return encode_f16(pair.x) | (encode_f16(pair.y) << 16u); }
