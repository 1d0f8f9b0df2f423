// As encoding.wgsl, for i8, i16 and u16.

fn decode_i8(bits: u32) -> i32 { return i32(bits << 24u) >> 24u; }
fn encode_i8(x: i32) -> u32 { return u32(x) & 0xffu; }
fn decode_signed_bytes(word: u32) -> vec4<i32> { return vec4<i32>(vec4(word) << vec4(24u, 16u, 8u, 0u)) >> vec4(24u); }
fn encode_signed_bytes(values: vec4<i32>) -> u32 { return encode_bytes(vec4<u32>(values)); }

fn decode_i16(bits: u32) -> i32 { return i32(bits << 16u) >> 16u; }
fn encode_i16(x: i32) -> u32 { return u32(x) & 0xffffu; }
fn decode_two_i16(word: u32) -> vec2<i32> { return vec2(decode_i16(word), i32(word) >> 16u); }
fn encode_two_i16(pair: vec2<i32>) -> u32 { return encode_two_u16(vec2<u32>(pair)); }

fn decode_u16(bits: u32) -> u32 { return bits; }
fn encode_u16(x: u32) -> u32 { return x & 0xffffu; }
fn decode_two_u16(word: u32) -> vec2<u32> { return decode_two_u32(word); }
fn encode_two_u16(pair: vec2<u32>) -> u32 { return encode_two_u32(pair & vec2(0xffffu)); }
