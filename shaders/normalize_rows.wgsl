// Normalises a row with each team. Builds on normalize.wgsl. If IS_HELD, a row is one chunk, and
// stays in registers. A longer one is read twice.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let place = lane_position(group.x, thread);
    let row = unravel(min(place.team, params.items - 1u));
    if IS_HELD {
        var chunk = read_chunk(row, 0u, place);
        let summary = summarize(&chunk, place);
        write_chunk(row, chunk, summary);
    } else {
        write_chunks(row, 0u, 1u, place, summarize_chunks(row, 0u, 1u, place));
    }
}
