// Widens f16 with the device's own instruction, once a check has shown that it is exact.

fn decode_two_f16(word: u32) -> vec2<f32> { return unpack2x16float(word); }
fn decode_f16(bits: u32) -> f32 { return unpack2x16float(bits).x; }
