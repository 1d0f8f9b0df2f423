// Sorts runs in workgroup memory, by a bitonic network. Short rows share a tile. Builds on sort.wgsl.

const TILE = 4u * WORKGROUP;

var<workgroup> tile: array<Long, TILE>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    for (var i = 0u; i < 4u; i++) { // unroll
        let place = place_of(group.x * TILE + i * WORKGROUP + thread);
        let item = load(min(place.row, params.rows - 1u), min(place.run_start + place.within, params.columns - 1u));
        tile[i * WORKGROUP + thread] = select(highest_i64(), item, exists(place));
    }
    workgroupBarrier();
    for (var size = 2u; size <= params.run; size *= 2u) {
        for (var gap = size / 2u; gap > 0u; gap /= 2u) {
            for (var i = 0u; i < 2u; i++) { // unroll
                let pair = i * WORKGROUP + thread;
                let low = 2u * pair - (pair & (gap - 1u));
                // The first step mirrors one half onto the other, so that every run ascends.
                let high = low ^ select(gap, size - 1u, 2u * gap == size);
                let a = tile[low];
                let b = tile[high];
                tile[low] = minimum_i64(a, b);
                tile[high] = maximum_i64(a, b);
            }
            workgroupBarrier();
        }
    }
    for (var i = 0u; i < 4u; i++) { // unroll
        store(place_of(group.x * TILE + i * WORKGROUP + thread), tile[i * WORKGROUP + thread]);
    }
}
