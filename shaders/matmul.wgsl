// The parameters of every matmul kernel, and how results are written. Builds on teams.wgsl.
//
// Both operands are seen as [outer, k]: the left one's outer axis is m, the right one's n. The
// prelude gives the type Real; LHS_ALONG_K and RHS_ALONG_K, which say along which axis elements are
// neighbours in memory; ACCUMULATE, to add to the output; and
//   load_lhs, load_rhs, load_bias, load_output(address, step from it, stride, last lane) -> a pack
//   store_output(address, stride, last lane, vec4<Real>)
// where the bias is zero unless HAS_BIAS. Windows and output_row are matmul_windows.wgsl's, or trivial.

struct Matrix {
    batch_strides: vec4<u32>,
    outer_stride: u32,
    inner_stride: u32,
    outer_len: u32,
    offset: u32,
}

struct Params {
    batches: vec4<u32>,
    teams: Teams,
    lhs: Matrix,
    rhs: Matrix,
    // For these two the inner axis is n.
    output: Matrix,
    bias: Matrix,
    k: u32,
    windows: Windows,
}

@group(0) @binding(0) var<uniform> params: Params;

// The address of a matrix's first element in a batch.
fn origin(matrix: Matrix, batch: u32) -> u32 {
    let sizes = params.batches;
    let periods = vec4(1u, sizes.x, sizes.x * sizes.y, sizes.x * sizes.y * sizes.z);
    return matrix.offset + dot(batch / periods % sizes, matrix.batch_strides);
}

// Of the output, and the bias.
fn output_origins(batch: u32) -> vec2<u32> {
    return vec2(origin(params.output, batch), origin(params.bias, batch));
}

// Where a workgroup's tile starts, as (m, n). Workgroups that run at the same time cover a patch
// eight tiles high, and not one long strip, so that they share operands in the L2 cache.
fn tile_corner(group: vec2<u32>, tile: vec2<u32>) -> vec2<u32> {
    let tiles = (vec2(params.lhs.outer_len, params.rhs.outer_len) - 1u) / tile + 1u;
    let top = group.y & ~7u;
    let height = min(8u, tiles.x - top);
    let number = (group.y - top) * tiles.y + group.x;
    return tile * vec2(top + number % height, number / height);
}

// Writes four results along n, as far as they are within the output.
fn write_quad(bases: vec2<u32>, m: u32, n: u32, sum: vec4<Real>) {
    if m < params.lhs.outer_len && n < params.rhs.outer_len {
        let stride = params.output.inner_stride;
        let address = bases.x + output_row(m) + n * stride;
        let last_lane = params.rhs.outer_len - 1u - n;
        var total = sum;
        if HAS_BIAS {
            let bias = params.bias;
            total += load_bias(bases.y + m * bias.outer_stride, n * bias.inner_stride, bias.inner_stride, last_lane);
        }
        if ACCUMULATE { total += load_output(address, 0u, stride, last_lane); }
        store_output(address, stride, last_lane, total);
    }
}
