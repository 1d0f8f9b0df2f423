// The arithmetic of attention_blocks.wgsl on the matrix units. Builds on matmul_vector_slabs.wgsl or
// matmul_scalar_slabs.wgsl.
//
// Each subgroup has SIZE of the own lines, in its registers. The prelude also gives FEATURES, a multiple of
// OTHERS that is at least as long as either side; STEPS and BLOCKS, the blocks in FEATURES and in OTHERS;
// CHUNKS, their ratio; FETCHES and PACKS_EACH, an invocation's share of a side's packs and of the weights';
// and encode_two and decode_two.

alias Pack = vec4<u32>;
const WIDTH = 8u;

// In elements, as all places in the slabs are.
const PITCH = (FEATURES + 8u) / ELEMENT_WIDTH;
const WEIGHT_PITCH = (OTHERS + 8u) / ELEMENT_WIDTH;
const FIRST_WEIGHT = 2u * OTHERS * PITCH;
const PACKS = FEATURES / 8u;

// Both sides of the other lines, and then the weights.
var<workgroup> slabs: array<Element, max(FIRST_WEIGHT + OWN * WEIGHT_PITCH, OWN * PITCH)>;

var<private> held: array<Lhs, SIDES * STEPS>;
var<private> sums: array<Sum, STEPS>;

fn trimmed(words: Pack, first: u32, last: u32) -> Pack {
    let even = first + vec4(0u, 2u, 4u, 6u);
    return words & (select(vec4(0u), vec4(0xffffu), even <= vec4(last)) | select(vec4(0u), vec4(0xffff0000u), even < vec4(last)));
}

fn first_line(thread: u32) -> u32 {
    return thread / SUBGROUP * SIZE;
}

fn hold(of_queries: bool, head: u32, top: u32, thread: u32) {
    for (var side = 0u; side < SIDES; side++) { // unroll
        for (var number = thread; number < OWN * PACKS; number += WORKGROUP) {
            let feature = 8u * (number % PACKS);
            put_pack(number / PACKS * PITCH + feature / ELEMENT_WIDTH, fetch(of_queries, side, head, top + number / PACKS, feature));
        }
        workgroupBarrier();
        for (var step = 0u; step < STEPS; step++) { // unroll
            held[side * STEPS + step] = coopLoadT<Lhs>(&slabs[first_line(thread) * PITCH + step * SIZE / ELEMENT_WIDTH], PITCH);
        }
        workgroupBarrier();
    }
}

fn fetch_block(of_queries: bool, head: u32, first: u32, thread: u32) {
    for (var side = 0u; side < 2u; side++) { // unroll
        var packs: array<Pack, FETCHES>;
        for (var i = 0u; i < FETCHES; i++) { // unroll
            let number = thread + i * WORKGROUP;
            packs[i] = fetch(of_queries, side, head, first + number / PACKS, 8u * (number % PACKS));
        }
        for (var i = 0u; i < FETCHES; i++) { // unroll
            let number = thread + i * WORKGROUP;
            if OTHERS * PACKS % WORKGROUP == 0u || number < OTHERS * PACKS {
                put_pack((side * OTHERS + number / PACKS) * PITCH + 8u * (number % PACKS) / ELEMENT_WIDTH, packs[i]);
            }
        }
    }
}

// naga stores a block before it has computed the store's own arguments, so they are computed by the caller.
fn store_scores(block: Sum, at: u32) {
    coopStoreT(block, &scores[at], SCORE_PITCH);
}

fn multiply(side: u32, thread: u32) {
    for (var block = 0u; block < BLOCKS; block++) { // unroll
        var products: Sum;
        for (var step = 0u; step < STEPS; step++) { // unroll
            let others = coopLoad<Rhs>(&slabs[(side * OTHERS + block * SIZE) * PITCH + step * SIZE / ELEMENT_WIDTH], PITCH);
            products = coopMultiplyAdd(held[side * STEPS + step], others, products);
        }
        store_scores(products, (side * OWN + first_line(thread)) * SCORE_PITCH + block * SIZE);
    }
}

fn put_weights(thread: u32, weights: Weights) -> f32 {
    var total = vec2(0.0);
    for (var pack = 0u; pack < PACKS_EACH; pack++) { // unroll
        var words: Pack;
        for (var word = 0u; word < 4u; word++) { // unroll
            words[word] = encode_two(vec2(weights[8u * pack + 2u * word], weights[8u * pack + 2u * word + 1u]));
            total += decode_two(words[word]);
        }
        put_pack(FIRST_WEIGHT + thread / LANES * WEIGHT_PITCH + (thread % LANES * EACH + 8u * pack) / ELEMENT_WIDTH, words);
    }
    return total.x + total.y;
}

fn accumulate(side: u32, thread: u32) {
    for (var block = 0u; block < BLOCKS; block++) { // unroll
        let weights = coopLoadT<Lhs>(&slabs[FIRST_WEIGHT + first_line(thread) * WEIGHT_PITCH + block * SIZE / ELEMENT_WIDTH], WEIGHT_PITCH);
        for (var step = 0u; step < STEPS; step++) { // unroll
            let others = coopLoadT<Rhs>(&slabs[(side * OTHERS + block * SIZE) * PITCH + step * SIZE / ELEMENT_WIDTH], PITCH);
            sums[step] = coopMultiplyAdd(weights, others, sums[step]);
        }
    }
}

// A block's values are opaque, so they reach the invocations through `scores`, OTHERS features at a time.
fn show_sums(chunk: u32, thread: u32) {
    workgroupBarrier();
    for (var block = 0u; block < BLOCKS; block++) { // unroll
        store_scores(sums[chunk * BLOCKS + block], first_line(thread) * SCORE_PITCH + block * SIZE);
    }
    workgroupBarrier();
}

// Multiplies each line's sums by the factor that its invocations give.
fn rescale_sums(thread: u32, factor: f32) {
    for (var chunk = 0u; chunk < CHUNKS; chunk++) { // unroll
        show_sums(chunk, thread);
        for (var i = 0u; i < EACH; i++) { // unroll
            scores[own_scores(0u, thread) + i] *= factor;
        }
        workgroupBarrier();
        for (var block = 0u; block < BLOCKS; block++) { // unroll
            sums[chunk * BLOCKS + block] = coopLoadT<Sum>(&scores[first_line(thread) * SCORE_PITCH + block * SIZE], SCORE_PITCH);
        }
    }
}

fn write_sums(side: u32, head: u32, top: u32, thread: u32, divisor: f32) {
    for (var chunk = 0u; chunk < CHUNKS; chunk++) { // unroll
        show_sums(chunk, thread);
        for (var i = 0u; i < EACH; i += 4u) {
            let at = own_scores(0u, thread) + i;
            let quad = vec4(scores[at], scores[at + 1u], scores[at + 2u], scores[at + 3u]);
            write_quad(side, head, top + thread / LANES, chunk * OTHERS + thread % LANES * EACH + i, quad, divisor);
        }
    }
}
