// Stores a chain's values, a pack to an invocation. Builds on strided.wgsl.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= params.items { return; }
    let row = unravel(id.x / packs_per_row());
    let column = WIDTH * select(id.x % packs_per_row(), id.x, ROW_AXES == 0u);
    store(row, column, values_at(row, column));
}
