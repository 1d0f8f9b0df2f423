// The other two launches of attention's gradient. Builds on attention_blocks.wgsl, and reads what
// attention_statistics.wgsl has written.
//
// Each computes the weights anew, so no score reaches memory. If BY_KEYS, a workgroup holds keys, and its z says
// whether it sums their gradient or their values'. Otherwise it holds queries. If IS_NARROW, weights are rounded
// to 16 bits.

// What a block's queries bring to a workgroup that holds keys.
struct Query {
    statistics: vec4<f32>,
    limit: u32,
    mask: u32,
}

var<workgroup> block_queries: array<Query, OTHERS>;

// A query past the last sees no key.
fn query_at(head: u32, line: u32) -> Query {
    let row = min(line, row_count() - 1u);
    return Query(statistics[head * row_count() + row], select(0u, visible(row), line == row), start(params.mask, head, row));
}

// A power of two that lifts weights of up to twice this size to the top of f16's range, far from its subnormals.
fn magnifier(size: f32) -> f32 {
    let exponent = clamp(magnitude(size) >> 23u, 27u, 227u);
    return select(1.0, from_bits((2u * 127u + 13u - exponent) << 23u), IS_NARROW);
}

// Over all the queries of a key head.
fn largest_slope(head: u32, thread: u32) -> f32 {
    var largest = 0.0;
    for (var row = thread; row < row_count(); row += WORKGROUP) {
        largest = max(largest, statistics[head * row_count() + row].w);
    }
    share(thread, vec4(largest));
    for (var other = 0u; other < WORKGROUP; other++) {
        largest = max(largest, shared_by(other).x);
    }
    return largest;
}

fn write_quad(side: u32, head: u32, line: u32, feature: u32, sum: vec4<f32>, divisor: f32) {
    let len = select(params.width, params.features, side == 0u);
    if line < select(row_count(), params.key_count, BY_KEYS) && feature < len {
        let of_key = select(params.gradient_offsets.y, params.gradient_offsets.x, side == 0u) + (head * params.key_count + line) * len;
        let at = select(start(params.output, head, line), of_key, BY_KEYS) + feature;
        store_output(at, 1u, len - 1u - feature, sum / divisor * select(1.0, params.scale, side == 0u));
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let head = params.first_group.y + group.y;
    let side = select(0u, group.z, BY_KEYS);
    let last_row = row_count() - 1u;
    // The first keys and the last queries have the most work, so they start first.
    let number = params.first_group.x + group.x;
    let top = select(last_row / OWN - number, number, BY_KEYS) * OWN;
    let line = top + thread / LANES;

    var query = query_at(head, line);
    var begin = 0u;
    var end = visible(min(top + OWN - 1u, last_row));
    var size = query.statistics.w;
    if BY_KEYS {
        // No earlier token sees any of these keys.
        begin = (max(top + params.hidden + 1u, params.key_count) - params.key_count) * params.sizes.z;
        end = row_count();
        if IS_NARROW {
            size = select(1.0, largest_slope(head, thread), side == 0u);
        }
    }
    let factor = magnifier(size);
    hold(!BY_KEYS, head, top, thread);

    for (var first = begin; first < end; first += OTHERS) {
        fetch_block(BY_KEYS, head, first, thread);
        if BY_KEYS {
            for (var other = thread; other < OTHERS; other += WORKGROUP) {
                block_queries[other] = query_at(head, first + other);
            }
        }
        workgroupBarrier();
        multiply(0u, thread);
        if side == 0u {
            multiply(1u, thread);
        }
        workgroupBarrier();

        var weights: Weights;
        for (var i = 0u; i < EACH; i++) { // unroll
            let other = thread % LANES * EACH + i;
            if BY_KEYS {
                query = block_queries[other];
            }
            let score = score_of(scores[own_scores(0u, thread) + i], select(first + other, line, BY_KEYS), query.limit, query.mask);
            weights[i] = relative_exp(score, query.statistics.x) * query.statistics.y * factor;
            if side == 0u {
                weights[i] *= scores[own_scores(1u, thread) + i] - query.statistics.z;
            }
        }
        put_weights(thread, weights);
        workgroupBarrier();
        accumulate(side, thread);
        workgroupBarrier();
    }
    write_sums(side, head, top, thread, factor);
}
