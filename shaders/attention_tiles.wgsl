// The arithmetic of attention_blocks.wgsl in f32, for any device.
//
// The invocations are 8 teams of 8. A team has OWN_EACH of the own lines. Its members divide the other lines for
// the products, OTHERS_EACH to a member, and the QUADS quads of features for the sums, QUADS_EACH to a member.

alias Pack = vec4<f32>;
const WIDTH = 4u;

// Odd, so that invocations keep clear of each other's banks.
const PITCH = QUADS | 1u;

var<workgroup> own_lines: array<Pack, SIDES * OWN * PITCH>;
var<workgroup> other_lines: array<Pack, 2u * OTHERS * PITCH>;

var<private> sums: array<Pack, OWN_EACH * QUADS_EACH>;

fn trimmed(values: Pack, first: u32, last: u32) -> Pack {
    return select(vec4(0.0), values, first + vec4(0u, 1u, 2u, 3u) <= vec4(last));
}

fn hold(of_queries: bool, head: u32, top: u32, thread: u32) {
    for (var number = thread; number < OWN * QUADS; number += WORKGROUP) {
        for (var side = 0u; side < SIDES; side++) { // unroll
            own_lines[(side * OWN + number / QUADS) * PITCH + number % QUADS] = fetch(of_queries, side, head, top + number / QUADS, 4u * (number % QUADS));
        }
    }
}

fn fetch_block(of_queries: bool, head: u32, first: u32, thread: u32) {
    for (var number = thread; number < OTHERS * QUADS; number += WORKGROUP) {
        for (var side = 0u; side < 2u; side++) { // unroll
            other_lines[(side * OTHERS + number / QUADS) * PITCH + number % QUADS] = fetch(of_queries, side, head, first + number / QUADS, 4u * (number % QUADS));
        }
    }
}

fn multiply(side: u32, thread: u32) {
    let own = side * OWN + thread / 8u;
    var products = array<f32, OWN_EACH * OTHERS_EACH>();
    for (var quad = 0u; quad < QUADS; quad++) {
        for (var j = 0u; j < OTHERS_EACH; j++) { // unroll
            let b = other_lines[(side * OTHERS + thread % 8u + 8u * j) * PITCH + quad];
            for (var i = 0u; i < OWN_EACH; i++) { // unroll
                let a = own_lines[(own + 8u * i) * PITCH + quad];
                products[i * OTHERS_EACH + j] = products[i * OTHERS_EACH + j] + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
            }
        }
    }
    for (var i = 0u; i < OWN_EACH; i++) { // unroll
        for (var j = 0u; j < OTHERS_EACH; j++) { // unroll
            scores[(own + 8u * i) * SCORE_PITCH + thread % 8u + 8u * j] = products[i * OTHERS_EACH + j];
        }
    }
}

// They take the place of the invocation's own first products.
fn put_weights(thread: u32, weights: Weights) -> f32 {
    var total = 0.0;
    for (var i = 0u; i < EACH; i++) { // unroll
        scores[own_scores(0u, thread) + i] = weights[i];
        total += weights[i];
    }
    return total;
}

fn accumulate(side: u32, thread: u32) {
    for (var other = 0u; other < OTHERS; other++) {
        for (var j = 0u; j < QUADS_EACH; j++) { // unroll
            let values = other_lines[(side * OTHERS + other) * PITCH + min(thread % 8u + 8u * j, QUADS - 1u)];
            for (var i = 0u; i < OWN_EACH; i++) { // unroll
                sums[i * QUADS_EACH + j] += scores[(thread / 8u + 8u * i) * SCORE_PITCH + other] * values;
            }
        }
    }
}

// The divisor is the same for every line.
fn write_sums(side: u32, head: u32, top: u32, thread: u32, divisor: f32) {
    for (var i = 0u; i < OWN_EACH; i++) { // unroll
        for (var j = 0u; j < QUADS_EACH; j++) { // unroll
            write_quad(side, head, top + thread / 8u + 8u * i, 4u * (thread % 8u + 8u * j), sums[i * QUADS_EACH + j], divisor);
        }
    }
}
