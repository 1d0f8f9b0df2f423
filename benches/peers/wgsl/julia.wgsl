// How many steps each point of a Julia set takes to escape.
@group(0) @binding(0) var<uniform> side: u32;
@group(0) @binding(1) var<storage, read_write> result: array<u32>;

@compute @workgroup_size(8, 8)
fn julia(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= side || id.y >= side { return; }
    var z = vec2<f32>(id.xy) * (3.0 / f32(side)) - 1.5;
    var steps = 0u;
    while steps < 256u && dot(z, z) <= 4.0 {
        z = vec2(z.x * z.x - z.y * z.y - 0.8, 2.0 * z.x * z.y + 0.156);
        steps++;
    }
    result[id.y * side + id.x] = steps;
}
