struct Frame { side: u32, time: f32, number: u32 }
@group(0) @binding(0) var<uniform> frame: Frame;
@group(0) @binding(1) var<storage, read_write> pixels: array<u32>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let angle = 2.0 + frame.time * 0.2;
    let c = 0.7885 * vec2(cos(angle), sin(angle));
    var z = (vec2<f32>(id.xy) / f32(frame.side) - 0.5) * 3.2;
    var steps = 0.0;
    while steps < 64.0 && dot(z, z) < 4.0 {
        z = vec2(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c;
        steps += 1.0;
    }
    let colour = sqrt(steps / 64.0) * vec3(2.0, 1.2, 0.7);
    pixels[id.y * frame.side + id.x] = pack4x8unorm(vec4(colour, 1.0));
}
