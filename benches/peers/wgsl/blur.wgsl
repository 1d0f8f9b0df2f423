// A 5x5 blur with clamped edges.
@group(0) @binding(0) var<storage, read> image: array<f32>;
@group(0) @binding(1) var<storage, read> weights: array<f32>;
@group(0) @binding(2) var<uniform> size: vec2<i32>;
@group(0) @binding(3) var<storage, read_write> result: array<f32>;

@compute @workgroup_size(16, 16)
fn blur(@builtin(global_invocation_id) id: vec3<u32>) {
    let pixel = vec2<i32>(id.xy);
    if pixel.x >= size.x || pixel.y >= size.y { return; }
    var sum = 0.0;
    for (var dy = -2; dy <= 2; dy++) {
        for (var dx = -2; dx <= 2; dx++) {
            let at = clamp(pixel + vec2(dx, dy), vec2(0), size - 1);
            sum += weights[(dy + 2) * 5 + dx + 2] * image[at.y * size.x + at.x];
        }
    }
    result[pixel.y * size.x + pixel.x] = sum;
}
