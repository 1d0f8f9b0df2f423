// Between each dtype's stored bits and the type that it is computed in. Narrow dtypes are
// packed into words, first element lowest. f16 has files of its own.

fn decode_u32(bits: u32) -> u32 { return bits; }
fn encode_u32(x: u32) -> u32 { return x; }
fn decode_u8(bits: u32) -> u32 { return bits; }
fn encode_u8(x: u32) -> u32 { return x & 0xffu; }
fn decode_bool(bits: u32) -> u32 { return bits; }
fn encode_bool(x: u32) -> u32 { return x; }

// Drops the low `count` bits, rounding to nearest and ties to even.
fn round_off(bits: u32, count: u32) -> u32 {
    return (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
}

fn decode_bf16(bits: u32) -> f32 { return bitcast<f32>(bits << 16u); }
fn encode_bf16(x: f32) -> u32 { return select(round_off(bitcast<u32>(x), 16u), 0x7fc0u, is_nan(x)); }

fn decode_two_bf16(word: u32) -> vec2<f32> { return bitcast<vec2<f32>>(vec2(word << 16u, word & 0xffff0000u)); }
fn encode_two_bf16(pair: vec2<f32>) -> u32 { return encode_bf16(pair.x) | (encode_bf16(pair.y) << 16u); }

// For copies, which keep the bits.
fn decode_two_u32(word: u32) -> vec2<u32> { return vec2(word & 0xffffu, word >> 16u); }
fn encode_two_u32(pair: vec2<u32>) -> u32 { return pair.x | (pair.y << 16u); }

fn decode_bytes(word: u32) -> vec4<u32> { return (vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu); }
fn encode_bytes(values: vec4<u32>) -> u32 {
    let bytes = (values & vec4(0xffu)) << vec4(0u, 8u, 16u, 24u);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}
