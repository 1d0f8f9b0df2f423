// What attention on matrix units and attention's gradients share. Builds on attention_common.wgsl.
//
// A workgroup holds OWN lines, and takes the lines of the other kind OTHERS at a time. A line is a query or a
// key, and has two sides: a query and its output's gradient, or a key and its value. The products of the
// first SIDES sides go to `scores`, where each of an own line's LANES invocations takes EACH of them, and
// gives back weights. The sums are those weights times one side of the other lines.
//
// attention_tiles.wgsl or attention_matrices.wgsl does that arithmetic:
//   hold(of_queries, head, first line, thread), fetch_block(the same)
//   multiply(side, thread), accumulate(side, thread)
//   put_weights(thread, weights) -> their sum as it will count
//   write_sums(side, head, first line, thread, divisor), which calls the kernel's write_quad

const LANES = WORKGROUP / OWN;
// A quad more keeps neighbouring lines out of each other's banks.
const SCORE_PITCH = OTHERS + 4u;

alias Weights = array<f32, EACH>;

// Between products, it also lets invocations share a quad each.
var<workgroup> scores: array<f32, max(SIDES * OWN * SCORE_PITCH, 4u * WORKGROUP)>;

// A pack of one side of a line, with zeros past its last feature. Lines past the last repeat it.
fn fetch(of_queries: bool, side: u32, head: u32, line: u32, feature: u32) -> Pack {
    let last = select(params.width, params.features, side == 0u) - 1u;
    let first = min(feature, last & ~(WIDTH - 1u));
    let row = min(line, row_count() - 1u);
    let key = min(line, params.key_count - 1u);
    var pack: Pack;
    if of_queries && side == 0u {
        let view = params.queries;
        pack = load_queries(start(view, head, row), first * view.inner_stride, view.inner_stride, last - first);
    } else if of_queries {
        let view = params.gradient;
        pack = load_gradient(start(view, head, row), first * view.inner_stride, view.inner_stride, last - first);
    } else if side == 0u {
        let view = params.keys;
        pack = load_keys(start(view, head, 0u) + first * view.inner_stride, key * view.strides.w, view.inner_stride, last - first);
    } else {
        let view = params.values;
        pack = load_values(start(view, head, 0u) + first * view.inner_stride, key * view.strides.w, view.inner_stride, last - first);
    }
    return trimmed(pack, feature, last);
}

// Where an invocation's products start in `scores`.
fn own_scores(side: u32, thread: u32) -> u32 {
    return (side * OWN + thread / LANES) * SCORE_PITCH + thread % LANES * EACH;
}

// A product as the softmax takes it. `limit` and `mask` are its query's `visible` keys and start in the mask.
fn score_of(product: f32, key: u32, limit: u32, mask: u32) -> f32 {
    let score = masked(product * params.scale, mask + min(key, params.key_count - 1u) * params.mask.inner_stride);
    return from_bits(select(F32_SIGN | F32_INFINITY, bitcast<u32>(score), key < limit));
}

// Afterwards any invocation can have this one's quad from `shared_by`, until the next barrier.
fn share(thread: u32, quad: vec4<f32>) {
    workgroupBarrier();
    for (var i = 0u; i < 4u; i++) { // unroll
        scores[4u * thread + i] = quad[i];
    }
    workgroupBarrier();
}

fn shared_by(thread: u32) -> vec4<f32> {
    return vec4(scores[4u * thread], scores[4u * thread + 1u], scores[4u * thread + 2u], scores[4u * thread + 3u]);
}
