// Widens f16 with integers. WGSL's own conversion may drop subnormals.

fn decode_f16(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let subnormal = bitcast<u32>(f32(size) * 0x1p-24f);
    return bitcast<f32>(select(normal, subnormal, size < 0x400u) | ((bits & 0x8000u) << 16u));
}

fn decode_two_f16(word: u32) -> vec2<f32> { return vec2(decode_f16(word & 0xffffu), decode_f16(word >> 16u)); }
