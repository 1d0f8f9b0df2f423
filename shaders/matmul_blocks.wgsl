// Reads 4x4 blocks of either operand, and writes blocks of results. Builds on matmul.wgsl.
// The prelude also gives THREADS_M x THREADS_N invocations in a workgroup, and QUADS_M x QUADS_N
// blocks of results for each.

// Indexed by k, then by the outer axis.
alias Block = mat4x4<Real>;
alias Sums = array<vec4<Real>, 4u * QUADS_M * QUADS_N>;

// Those of a block. Where packs do not lie along k, all four are the same.
alias Lines = array<Line, 4>;

fn load(is_lhs: bool, line: Line, step: u32, stride: u32, last_lane: u32) -> vec4<Real> {
    if is_lhs { return load_lhs(line, step, stride, last_lane); }
    return load_rhs(address_of(line), step, stride, last_lane);
}

fn block_lines(is_lhs: bool, matrix: Matrix, base: u32, outer: u32) -> Lines {
    let last_outer = matrix.outer_len - 1u;
    var lines: Lines;
    for (var i = 0u; i < 4u; i++) { // unroll
        let own = select(min(outer, last_outer & ~3u), min(outer + i, last_outer), select(RHS_ALONG_K, LHS_ALONG_K, is_lhs));
        lines[i] = line_at(base + own * matrix.outer_stride);
    }
    return lines;
}

// The block at multiples of four. Past the outer edge it has arbitrary values, whose results are
// never stored. Only a `ragged` block may reach past the end of k, and it has zeros there.
fn read_block(is_lhs: bool, matrix: Matrix, lines: Lines, outer: u32, k: u32, ragged: bool) -> Block {
    let last_outer = matrix.outer_len - 1u;
    let last_k = params.k - 1u;
    var block: Block;
    if select(RHS_ALONG_K, LHS_ALONG_K, is_lhs) {
        let start = select(k, min(k, last_k & ~3u), ragged);
        for (var i = 0u; i < 4u; i++) { // unroll
            block[i] = load(is_lhs, lines[i], step_to(matrix, start), matrix.inner_stride, select(3u, last_k - start, ragged));
        }
        block = transpose(block);
    } else {
        let start = min(outer, last_outer & ~3u);
        for (var i = 0u; i < 4u; i++) { // unroll
            let step = step_to(matrix, select(k + i, min(k + i, last_k), ragged));
            block[i] = load(is_lhs, lines[0], step, matrix.outer_stride, last_outer - start);
        }
    }
    if ragged {
        for (var i = 0u; i < 4u; i++) { // unroll
            block[i] = select(block[i], vec4<Real>(), k + i > last_k);
        }
    }
    return block;
}

// Writes an invocation's blocks, which start at `first` and lie `spacing` apart, as (m, n).
fn write_sums(batch: u32, first: vec2<u32>, spacing: vec2<u32>, sums: Sums) {
    let coordinates = batch_coordinates(batch);
    var rest = sums;
    for (var row = 0u; row < 4u * QUADS_M; row++) {
        let m = first.x + row / 4u * spacing.x + row % 4u;
        for (var j = 0u; j < QUADS_N; j++) { // unroll
            write_quad(coordinates, m, first.y + j * spacing.y, 0u, rest[j]);
        }
        // The next row moves up, since an index that is not constant would take the sums out of registers.
        for (var i = 0u; i < 4u * QUADS_M * QUADS_N; i++) { // unroll
            rest[i] = rest[min(i + QUADS_N, 4u * QUADS_M * QUADS_N - 1u)];
        }
    }
}
