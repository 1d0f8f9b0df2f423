// The sum of all the values, with one atomic for each subgroup.
enable subgroups;

@group(0) @binding(0) var<storage, read> values: array<u32>;
@group(0) @binding(1) var<storage, read_write> total: atomic<u32>;

@compute @workgroup_size(256)
fn subgroup_sum(@builtin(global_invocation_id) id: vec3<u32>) {
    var value = 0u;
    if id.x < arrayLength(&values) { value = values[id.x]; }
    let sum = subgroupAdd(value);
    if subgroupElect() { atomicAdd(&total, sum); }
}
