// Attention with a running softmax, so that no score reaches memory. Builds on attention_common.wgsl.
//
// A workgroup takes ROWS queries of one key head through the keys, a block at a time. A team of LANES
// invocations has ROWS_EACH of the queries. Its lanes divide the keys for the scores, KEYS_EACH to a
// lane, and the features for the sums, QUADS_EACH to a lane. The prelude also gives KEY_QUADS, the
// features of a key; KEY_FETCHES and VALUE_FETCHES, an invocation's share of a block's quads; IS_SPLIT;
// and masked(score, address).

const TEAMS = WORKGROUP / LANES;
const ROWS = TEAMS * ROWS_EACH;
const KEYS = LANES * KEYS_EACH;
// Odd, so that lanes keep clear of each other's banks.
const PITCH = max(KEY_QUADS, VALUE_QUADS) | 1u;

var<workgroup> own_queries: array<vec4<f32>, ROWS * PITCH>;
// The block's keys, and then its values.
var<workgroup> block: array<vec4<f32>, KEYS * PITCH>;
var<workgroup> weights: array<f32, ROWS * (KEYS + 1u)>;
// A value from each lane for each row.
var<workgroup> shares: array<f32, ROWS * (LANES + 1u)>;

// Zeros past the last feature, where a load gives anything.
fn trimmed(values: vec4<f32>, quad: u32) -> vec4<f32> {
    return select(vec4(0.0), values, 4u * quad + vec4(0u, 1u, 2u, 3u) < vec4(params.features));
}

// Of the block that starts at `first`. Keys past the last repeat it, and get no weight.
fn fetch_key(base: u32, first: u32, number: u32) -> vec4<f32> {
    let view = params.keys;
    let key = min(first + number / KEY_QUADS, params.key_count - 1u);
    let quad = number % KEY_QUADS;
    return trimmed(load_keys(base + 4u * quad * view.inner_stride, key * view.strides.w, view.inner_stride, params.features - 1u - 4u * quad), quad);
}

fn fetch_value(base: u32, first: u32, number: u32) -> vec4<f32> {
    let view = params.values;
    let key = min(first + number / VALUE_QUADS, params.key_count - 1u);
    let quad = number % VALUE_QUADS;
    return load_values(base + 4u * quad * view.inner_stride, key * view.strides.w, view.inner_stride, params.width - 1u - 4u * quad);
}

fn publish(number: u32, quads: u32, values: vec4<f32>) {
    if KEYS * quads % WORKGROUP == 0u || number < KEYS * quads {
        block[number / quads * PITCH + number % quads] = values;
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let lane = thread % LANES;
    let team = thread / LANES;
    let head = group.y;
    let last_row = row_count() - 1u;
    // The last rows see the most keys, so they start first.
    let top = (last_row / ROWS - group.x) * ROWS;
    for (var number = thread; number < ROWS * KEY_QUADS; number += WORKGROUP) {
        let quad = number % KEY_QUADS;
        let stride = params.queries.inner_stride;
        let query = load_queries(start(params.queries, head, min(top + number / KEY_QUADS, last_row)), 4u * quad * stride, stride, params.features - 1u - 4u * quad);
        own_queries[number / KEY_QUADS * PITCH + quad] = trimmed(query * params.scale, quad);
    }

    var origins: array<f32, ROWS_EACH>;
    var totals: array<f32, ROWS_EACH>;
    var limits: array<u32, ROWS_EACH>;
    var sums: array<vec4<f32>, ROWS_EACH * QUADS_EACH>;
    for (var i = 0u; i < ROWS_EACH; i++) { // unroll
        origins[i] = least_origin();
        limits[i] = visible(min(top + team + i * TEAMS, last_row));
    }
    let bases = vec2(start(params.keys, head, 0u), start(params.values, head, 0u));
    let end = visible(min(top + ROWS - 1u, last_row));
    for (var first = group.z * KEYS; first < end; first += params.parts * KEYS) {
        for (var i = 0u; i < KEY_FETCHES; i++) { // unroll
            publish(thread + i * WORKGROUP, KEY_QUADS, fetch_key(bases.x, first, thread + i * WORKGROUP));
        }
        workgroupBarrier();
        // These are on their way from memory while the scores are computed.
        var next: array<vec4<f32>, VALUE_FETCHES>;
        for (var i = 0u; i < VALUE_FETCHES; i++) { // unroll
            next[i] = fetch_value(bases.y, first, thread + i * WORKGROUP);
        }
        var scores = array<f32, ROWS_EACH * KEYS_EACH>();
        for (var quad = 0u; quad < KEY_QUADS; quad++) {
            for (var j = 0u; j < KEYS_EACH; j++) { // unroll
                let key = block[(lane + j * LANES) * PITCH + quad];
                for (var i = 0u; i < ROWS_EACH; i++) { // unroll
                    let query = own_queries[(team + i * TEAMS) * PITCH + quad];
                    scores[i * KEYS_EACH + j] = scores[i * KEYS_EACH + j] + query.x * key.x + query.y * key.y + query.z * key.z + query.w * key.w;
                }
            }
        }
        for (var i = 0u; i < ROWS_EACH; i++) { // unroll
            let mask = start(params.mask, head, min(top + team + i * TEAMS, last_row));
            var greatest = origins[i];
            for (var j = 0u; j < KEYS_EACH; j++) { // unroll
                let key = first + lane + j * LANES;
                let score = masked(scores[i * KEYS_EACH + j], mask + min(key, params.key_count - 1u) * params.mask.inner_stride);
                scores[i * KEYS_EACH + j] = from_bits(select(F32_SIGN | F32_INFINITY, bitcast<u32>(score), key < limits[i]));
                greatest = max(greatest, scores[i * KEYS_EACH + j]);
            }
            shares[(team + i * TEAMS) * (LANES + 1u) + lane] = greatest;
        }
        workgroupBarrier();

        for (var i = 0u; i < VALUE_FETCHES; i++) { // unroll
            publish(thread + i * WORKGROUP, VALUE_QUADS, next[i]);
        }
        for (var i = 0u; i < ROWS_EACH; i++) { // unroll
            var origin = least_origin();
            for (var other = 0u; other < LANES; other++) { // unroll
                origin = max(origin, shares[(team + i * TEAMS) * (LANES + 1u) + other]);
            }
            let fade = relative_exp(origins[i], origin);
            origins[i] = origin;
            totals[i] *= fade;
            for (var quad = 0u; quad < QUADS_EACH; quad++) { // unroll
                sums[i * QUADS_EACH + quad] *= fade;
            }
            for (var j = 0u; j < KEYS_EACH; j++) { // unroll
                let weight = relative_exp(scores[i * KEYS_EACH + j], origin);
                totals[i] += weight;
                weights[(team + i * TEAMS) * (KEYS + 1u) + lane + j * LANES] = weight;
            }
        }
        workgroupBarrier();
        for (var key = 0u; key < KEYS; key++) {
            for (var quad = 0u; quad < QUADS_EACH; quad++) { // unroll
                let value = block[key * PITCH + min(lane + quad * LANES, VALUE_QUADS - 1u)];
                for (var i = 0u; i < ROWS_EACH; i++) { // unroll
                    sums[i * QUADS_EACH + quad] += weights[(team + i * TEAMS) * (KEYS + 1u) + key] * value;
                }
            }
        }
        workgroupBarrier();
    }

    for (var i = 0u; i < ROWS_EACH; i++) { // unroll
        shares[(team + i * TEAMS) * (LANES + 1u) + lane] = totals[i];
    }
    workgroupBarrier();
    for (var i = 0u; i < ROWS_EACH; i++) { // unroll
        let row = top + team + i * TEAMS;
        var total = 0.0;
        for (var other = 0u; other < LANES; other++) { // unroll
            total += shares[(team + i * TEAMS) * (LANES + 1u) + other];
        }
        for (var j = 0u; j < QUADS_EACH; j++) { // unroll
            let quad = lane + j * LANES;
            if row <= last_row && quad < VALUE_QUADS {
                if IS_SPLIT {
                    store_output(part_start(head, row, group.z) + 4u * quad, 1u, 3u, sums[i * QUADS_EACH + j]);
                } else {
                    write_mean(head, row, quad, sums[i * QUADS_EACH + j], total);
                }
            }
        }
        if IS_SPLIT && row <= last_row && lane == 0u {
            store_output(part_start(head, row, group.z) + 4u * VALUE_QUADS, 1u, 3u, vec4(origins[i], total, 0.0, 0.0));
        }
    }
}
