// Combines what several workgroups have found for the same queries, a quad of features to an
// invocation. Builds on attention_common.wgsl.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = id.x / VALUE_QUADS;
    let quad = id.x % VALUE_QUADS;
    if row >= row_count() { return; }
    var origin = least_origin();
    for (var part = 0u; part < params.parts; part++) {
        origin = max(origin, load_parts(part_start(id.y, row, part), 4u * VALUE_QUADS, 1u, 3u).x);
    }
    var sum = vec4(0.0);
    var total = 0.0;
    for (var part = 0u; part < params.parts; part++) {
        let own = load_parts(part_start(id.y, row, part), 4u * VALUE_QUADS, 1u, 3u);
        let fade = relative_exp(own.x, origin);
        sum += fade * load_parts(part_start(id.y, row, part), 4u * quad, 1u, 3u);
        total += fade * own.y;
    }
    write_mean(id.y, row, quad, sum, total);
}
