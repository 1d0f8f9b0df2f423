// Each invocation computes a tile of results in registers, straight from memory. Builds on
// matmul_blocks.wgsl. With no barriers and large tiles this is the fastest form on software drivers.
// The prelude also gives RAGGED: whether k may be other than a multiple of four.

// Adds the terms of four values of k. `bases` and `first` are as (lhs, rhs).
fn accumulate(sums: ptr<function, Sums>, bases: vec2<u32>, first: vec2<u32>, k: u32, ragged: bool) {
    var rhs: array<Block, QUADS_N>;
    for (var j = 0u; j < QUADS_N; j++) { // unroll
        let n = first.y + 4u * j;
        rhs[j] = read_block(false, params.rhs, block_lines(false, params.rhs, bases.y, n), n, k, ragged);
    }
    for (var i = 0u; i < QUADS_M; i++) { // unroll
        let m = first.x + 4u * i;
        let lhs = read_block(true, params.lhs, block_lines(true, params.lhs, bases.x, m), m, k, ragged);
        for (var row = 0u; row < 4u; row++) { // unroll
            for (var j = 0u; j < QUADS_N; j++) { // unroll
                let at = (4u * i + row) * QUADS_N + j;
                (*sums)[at] = (*sums)[at] + lhs[0][row] * rhs[j][0] + lhs[1][row] * rhs[j][1]
                    + lhs[2][row] * rhs[j][2] + lhs[3][row] * rhs[j][3];
            }
        }
    }
}

@compute @workgroup_size(THREADS_N, THREADS_M)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let first = 4u * id.yx * vec2(QUADS_M, QUADS_N);
    if first.x >= params.lhs.outer_len || first.y >= params.rhs.outer_len { return; }
    let bases = vec2(origin(params.lhs, id.z), origin(params.rhs, id.z));

    var sums: Sums;
    // A ragged step takes twice as long, so only the last is one.
    let whole = params.k & ~3u;
    for (var k = 0u; k < whole; k += 4u) {
        accumulate(&sums, bases, first, k, false);
    }
    if RAGGED {
        accumulate(&sums, bases, first, whole, true);
    }
    write_sums(id.z, first, vec2(4u), sums);
}
