// Rounds to f16 with the device's own instruction, once a check has shown that it rounds to nearest.

fn encode_two_f16(pair: vec2<f32>) -> u32 { return pack2x16float(pair); }
fn encode_f16(x: f32) -> u32 { return pack2x16float(vec2(x, 0.0)); }
