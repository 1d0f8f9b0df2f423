// Multiplies up to ROWS rows by a matrix, which it reads once. Builds on matmul.wgsl and team_reduce.wgsl.
//
// A team computes COLUMNS results for each row, and the lanes of all the parts take k in turn, DEPTH
// values at a time. Such a block of the matrix is PACKS packs, at least four, whose loads are in
// flight together, and each value of a row serves several columns. QUADS is COLUMNS / 4.

alias Partial = vec4<Real>;
alias Sums = array<Partial, ROWS * QUADS>;

fn combine(a: Partial, b: Partial) -> Partial {
    return a + b;
}

// `bases` is as (lhs, rhs). Only a `ragged` block may reach past the end of k.
fn accumulate(sums: ptr<function, Sums>, bases: vec2<u32>, n: u32, k: u32, ragged: bool) {
    let lhs = params.lhs;
    let rhs = params.rhs;
    let last_k = select(DEPTH - 1u, params.k - 1u - k, ragged);
    let last_n = rhs.outer_len - 1u - n;
    var block: array<MatrixPack, PACKS>;
    for (var i = 0u; i < PACKS; i++) { // unroll
        if RHS_ALONG_K {
            block[i] = load_rhs(bases.y + (n + min(i, last_n)) * rhs.outer_stride, k * rhs.inner_stride, rhs.inner_stride, last_k);
        } else {
            block[i] = load_rhs(bases.y + n * rhs.outer_stride, (k + min(i, last_k)) * rhs.inner_stride, rhs.outer_stride, last_n);
        }
    }
    for (var row = 0u; row < ROWS; row++) { // unroll
        let factors = load_lhs(bases.x + min(row, lhs.outer_len - 1u) * lhs.outer_stride, k * lhs.inner_stride, lhs.inner_stride, last_k);
        for (var step = 0u; step < DEPTH; step++) { // unroll
            if step <= last_k {
                for (var quad = 0u; quad < QUADS; quad++) { // unroll
                    var values: Partial;
                    for (var lane = 0u; lane < 4u; lane++) { // unroll
                        values[lane] = block[select(step, lane, RHS_ALONG_K)][select(4u * quad + lane, step, RHS_ALONG_K)];
                    }
                    (*sums)[row * QUADS + quad] += factors[step] * values;
                }
            }
        }
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let place = lane_position(group.x, thread);
    let n = COLUMNS * min(place.team, (params.rhs.outer_len - 1u) / COLUMNS);
    let bases = vec2(origin(params.lhs, group.z), origin(params.rhs, group.z));

    var sums: Sums;
    var k = DEPTH * (group.y * team_size() + place.lane);
    for (; k + DEPTH <= params.k; k += DEPTH * params.teams.parts * team_size()) {
        accumulate(&sums, bases, n, k, false);
    }
    if k < params.k { accumulate(&sums, bases, n, k, true); }

    for (var i = 0u; i < ROWS * QUADS; i++) { // unroll
        sums[i] = team_reduce(sums[i], place);
    }
    if place.lane > 0u { return; }
    let batch = batch_coordinates(group.z);
    for (var quad = 0u; quad < ROWS * QUADS; quad++) {
        write_quad(batch, quad / QUADS, COLUMNS * place.team + 4u * (quad % QUADS), group.y * params.teams.part_stride, sums[0]);
        // The next moves up, since an index that is not constant would take the sums out of registers.
        for (var i = 0u; i < ROWS * QUADS; i++) { // unroll
            sums[i] = sums[min(i + 1u, ROWS * QUADS - 1u)];
        }
    }
}
