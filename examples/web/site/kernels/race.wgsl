// Each tile is mirrored through workgroup memory, but a barrier is missing.
// Run the checker to find it.
struct Frame { side: u32, time: f32, number: u32 }
@group(0) @binding(0) var<uniform> frame: Frame;
@group(0) @binding(1) var<storage, read_write> pixels: array<u32>;
var<workgroup> tile: array<f32, 256>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) own: u32) {
    tile[own] = 0.5 + 0.5 * sin(length(vec2<f32>(id.xy)) * 0.1 - frame.time * 2.0);
    let shade = tile[255u - own];
    pixels[id.y * frame.side + id.x] = pack4x8unorm(vec4(shade, 0.4, 1.0 - shade, 1.0));
}
