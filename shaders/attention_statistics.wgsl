// The first launch of attention's gradient, which finds four numbers for each query. Builds on
// attention_blocks.wgsl.
//
// A *slope* is the gradient of a weight: the product of the second sides. The numbers are the origin of the
// softmax, 1 over its total, the weighted mean of the slopes, and the largest slope's size.

fn write_quad(side: u32, head: u32, line: u32, feature: u32, sum: vec4<f32>, divisor: f32) {}

// Both are as the origin, the total, the weighted sum and the largest size.
fn merged(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    let origin = max(a.x, b.x);
    let fades = vec2(relative_exp(a.x, origin), relative_exp(b.x, origin));
    let sizes = select(vec2(0.0), vec2(a.w, b.w), fades > vec2(0.0));
    return vec4(origin, a.yz * fades.x + b.yz * fades.y, max(sizes.x, sizes.y));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let head = params.first_group.y + group.y;
    let last_row = row_count() - 1u;
    let top = (last_row / OWN - params.first_group.x - group.x) * OWN;
    let row = min(top + thread / LANES, last_row);
    let limit = visible(row);
    let mask = start(params.mask, head, row);
    hold(true, head, top, thread);

    var all = vec4(least_origin(), 0.0, 0.0, 0.0);
    let end = visible(min(top + OWN - 1u, last_row));
    for (var first = 0u; first < end; first += OTHERS) {
        fetch_block(false, head, first, thread);
        workgroupBarrier();
        multiply(0u, thread);
        multiply(1u, thread);
        workgroupBarrier();

        var own: Weights;
        var block = vec4(all.x, 0.0, 0.0, 0.0);
        for (var i = 0u; i < EACH; i++) { // unroll
            own[i] = score_of(scores[own_scores(0u, thread) + i], first + thread % LANES * EACH + i, limit, mask);
            block.x = max(block.x, own[i]);
        }
        for (var i = 0u; i < EACH; i++) { // unroll
            let weight = relative_exp(own[i], block.x);
            let slope = scores[own_scores(1u, thread) + i];
            block += vec4(0.0, weight, weight * slope, 0.0);
            block.w = max(block.w, select(0.0, abs(slope), weight > 0.0));
        }
        all = merged(all, block);
    }

    share(thread, all);
    if thread % LANES == 0u && top + thread / LANES <= last_row {
        for (var lane = 1u; lane < LANES; lane++) {
            all = merged(all, shared_by(thread + lane));
        }
        let inverse = select(1.0 / all.y, 0.0, magnitude(all.y) == 0u);
        statistics[head * row_count() + row] = vec4(all.x, inverse, all.z * inverse, all.w);
    }
}
