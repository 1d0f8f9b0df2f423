// The running sum within each block of 256, with one barrier.
enable subgroups;

@group(0) @binding(0) var<storage, read_write> data: array<u32>;

// A subgroup has at least 4 invocations.
var<workgroup> totals: array<u32, 64>;

@compute @workgroup_size(256)
fn subgroup_prefix_sum(
    @builtin(workgroup_id) block: vec3<u32>,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) size: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    let index = 256u * block.x + size * subgroup + lane;
    var sum = subgroupInclusiveAdd(data[index]);
    if lane == size - 1u { totals[subgroup] = sum; }
    workgroupBarrier();
    for (var earlier = 0u; earlier < subgroup; earlier++) { sum += totals[earlier]; }
    data[index] = sum;
}
