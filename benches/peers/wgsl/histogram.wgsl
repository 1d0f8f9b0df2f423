// Counts values of 0 to 1 in 256 bins.
@group(0) @binding(0) var<storage, read> values: array<f32>;
@group(0) @binding(1) var<storage, read_write> result: array<atomic<u32>>;

@compute @workgroup_size(256)
fn histogram(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < arrayLength(&values) {
        atomicAdd(&result[min(u32(values[id.x] * 256.0), 255u)], 1u);
    }
}
