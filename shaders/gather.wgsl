// Copies packs from the rows that indices pick, or to them. Builds on strided.wgsl.
//
// The row's x is the indexed axis, which only the source's view has a stride for, or only the
// output's. This launch sees `axis_len` rows of it from `axis_start`; another launch serves any
// other index. The last view is that of `indices`.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= params.items { return; }
    var row = unravel(id.x / packs_per_row());
    let column = WIDTH * (id.x % packs_per_row());
    row.x = indices[address(params.views[VIEWS - 1u], row, 0u)] - params.axis_start;
    if row.x < params.axis_len {
        store(row, column, values_at(row, column));
    }
}
