// How many of each invocation's random points fall within a circle.
@group(0) @binding(0) var<uniform> samples: u32;
@group(0) @binding(1) var<storage, read_write> result: array<u32>;

fn hash(seed: u32) -> u32 {
    let state = seed * 747796405u + 2891336453u;
    let word = ((state >> ((state >> 28u) + 4u)) ^ state) * 277803737u;
    return (word >> 22u) ^ word;
}

@compute @workgroup_size(64)
fn monte_carlo(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= arrayLength(&result) { return; }
    var state = id.x;
    var hits = 0u;
    for (var sample = 0u; sample < samples; sample++) {
        state = hash(state);
        let x = f32(state >> 8u) / 16777216.0;
        state = hash(state);
        let y = f32(state >> 8u) / 16777216.0;
        if x * x + y * y < 1.0 { hits++; }
    }
    result[id.x] = hits;
}
