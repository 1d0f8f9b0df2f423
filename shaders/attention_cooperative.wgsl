// Attention with both its products on the matrix units. Builds on attention_blocks.wgsl and
// attention_matrices.wgsl.
//
// Rescaling the sums takes a trip through workgroup memory. So a query's origin is only moved once some score
// has outgrown it by MARGIN, and until then weights may be above 1. Their total is of what the units
// see, after rounding, so the result is a true mean.

// Its exponential is well within f16.
const MARGIN = 8.0;

// The end of the latest block in which a score has outgrown its origin.
var<workgroup> outgrown: u32;

fn write_quad(side: u32, head: u32, row: u32, feature: u32, sum: vec4<f32>, total: f32) {
    if row < row_count() && feature < params.width {
        write_mean(head, row, feature / 4u, sum, total);
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let head = group.y;
    let last_row = row_count() - 1u;
    // The last rows see the most keys, so they start first.
    let top = (last_row / OWN - group.x) * OWN;
    let row = min(top + thread / LANES, last_row);
    let limit = visible(row);
    let mask = start(params.mask, head, row);
    let first_lane = thread - thread % LANES;
    if thread == 0u {
        outgrown = 0u;
    }
    hold(true, head, top, thread);

    var origin = least_origin();
    var total = 0.0;
    let end = visible(min(top + OWN - 1u, last_row));
    for (var first = 0u; first < end; first += OTHERS) {
        fetch_block(false, head, first, thread);
        workgroupBarrier();
        multiply(0u, thread);
        workgroupBarrier();

        var weights: Weights;
        var greatest = origin;
        for (var i = 0u; i < EACH; i++) { // unroll
            weights[i] = score_of(scores[own_scores(0u, thread) + i], first + thread % LANES * EACH + i, limit, mask);
            greatest = max(greatest, weights[i]);
        }
        if greatest - origin > MARGIN {
            outgrown = first + OTHERS;
        }
        if workgroupUniformLoad(&outgrown) == first + OTHERS {
            share(thread, vec4(greatest));
            for (var lane = 0u; lane < LANES; lane++) {
                greatest = max(greatest, shared_by(first_lane + lane).x);
            }
            let fade = relative_exp(origin, greatest);
            origin = greatest;
            total *= fade;
            if first > 0u {
                rescale_sums(thread, fade);
            }
        }
        for (var i = 0u; i < EACH; i++) { // unroll
            weights[i] = relative_exp(weights[i], origin);
        }
        total += put_weights(thread, weights);
        workgroupBarrier();
        accumulate(1u, thread);
        workgroupBarrier();
    }

    share(thread, vec4(total));
    total = 0.0;
    for (var lane = 0u; lane < LANES; lane++) {
        total += shared_by(first_lane + lane).x;
    }
    write_sums(1u, head, top, thread, total);
}
