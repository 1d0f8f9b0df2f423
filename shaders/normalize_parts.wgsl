// Normalises a few huge rows, each shared among up to WORKGROUP workgroups. Builds on normalize.wgsl.
//
// The first launch leaves a summary of each workgroup's chunks in `summaries`, whose view is the
// last. In the second, for which WRITES holds, every workgroup merges those of its row, and writes.

var<workgroup> merged: array<Summary, WORKGROUP>;

fn summary_address(row: vec4<u32>, part: u32) -> u32 {
    return address(params.views[VIEWS - 1u], row, 0u) + part * params.teams.part_stride;
}

fn merge_parts(row: vec4<u32>, thread: u32) -> Summary {
    let at = summary_address(row, min(thread, params.teams.parts - 1u));
    merged[thread] = Summary(summaries[at], summaries[at + 1u], summaries[at + 2u], summaries[at + 3u], summaries[at + 4u]);
    for (var distance = WORKGROUP / 2u; distance > 0u; distance /= 2u) {
        workgroupBarrier();
        if thread < distance && thread + distance < params.teams.parts {
            merged[thread] = merge(merged[thread], merged[thread + distance]);
        }
    }
    workgroupBarrier();
    return merged[0];
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let place = lane_position(group.x, thread);
    let row = unravel(place.team);
    if WRITES {
        write_chunks(row, group.y, params.teams.parts, place, merge_parts(row, thread));
    } else {
        let summary = summarize_chunks(row, group.y, params.teams.parts, place);
        if thread == 0u {
            let at = summary_address(row, group.y);
            summaries[at] = summary.count;
            summaries[at + 1u] = summary.origin;
            summaries[at + 2u] = summary.spread;
            summaries[at + 3u] = summary.unit;
            summaries[at + 4u] = summary.offset;
        }
    }
}
