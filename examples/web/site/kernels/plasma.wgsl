struct Frame { side: u32, time: f32, number: u32 }
@group(0) @binding(0) var<uniform> frame: Frame;
@group(0) @binding(1) var<storage, read_write> pixels: array<u32>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let p = vec2<f32>(id.xy) / f32(frame.side) * 8.0;
    let t = frame.time;
    let wave = sin(p.x + t) + sin(p.y - t) + sin(length(p - 4.0) * 2.0 - t);
    let colour = 0.5 + 0.5 * cos(wave * 1.5 + vec3(0.0, 2.0, 4.0));
    pixels[id.y * frame.side + id.x] = pack4x8unorm(vec4(colour, 1.0));
}
