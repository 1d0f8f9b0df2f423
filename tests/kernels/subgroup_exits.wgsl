// Subgroup calls among invocations that leave loops, switches and functions at different times.
enable subgroups;
diagnostic(off, subgroup_uniformity);

@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read_write> counts: array<array<u32, 7>>;

fn count_unless_zero(key: u32) -> u32 {
    if key == 0u { return 0u; }
    return subgroupAdd(1u);
}

@compute @workgroup_size(32)
fn main(@builtin(local_invocation_index) t: u32) {
    let key = keys[t];
    let own = &counts[t];
    (*own)[6] = subgroupAdd(1u);
    loop {
        if subgroupBroadcastFirst(key) == key {
            (*own)[0] = subgroupAdd(1u);
            break;
        }
    }
    for (var round = 0u; round < key; round += subgroupMax(1u)) {
        if round == 1u && key == 2u { continue; }
        (*own)[1] += subgroupAdd(1u);
    }
    switch key {
        case 0u, 1u: { (*own)[2] = subgroupAdd(1u); }
        default: {
            if key == 2u { break; }
            (*own)[2] = subgroupAdd(1u);
        }
    }
    (*own)[3] = count_unless_zero(key);
    var steps = 0u;
    loop {
        let is_last = steps >= key;
        continuing {
            (*own)[4] += subgroupAdd(1u);
            steps++;
            break if is_last;
        }
    }
    if key == 3u { return; }
    (*own)[5] = subgroupAdd(1u);
}
