// Converts f16 with the device's own instructions, once a check has shown that they round rightly.

fn decode_two_f16(word: u32) -> vec2<f32> { return unpack2x16float(word); }
fn encode_two_f16(pair: vec2<f32>) -> u32 { return pack2x16float(pair); }
fn decode_f16(bits: u32) -> f32 { return unpack2x16float(bits).x; }
fn encode_f16(x: f32) -> u32 { return pack2x16float(vec2(x, 0.0)); }
