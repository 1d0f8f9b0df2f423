// The parameters of every matmul kernel, and how results are written. Builds on teams.wgsl, and on
// matmul_plain.wgsl or matmul_windows.wgsl.
//
// Both operands are seen as [outer, k]: the left one's outer axis is m, the right one's n. The
// prelude gives the types Real and Scalars; VIEWS; LHS_ALONG_K and RHS_ALONG_K, which say along which
// axis a pack lies; ACCUMULATE, to add to the output; and
//   load_lhs(Line, step from it, stride, last lane) -> a pack; load_rhs and load_output, from an address
//   finish(Row, n, last lane, vec4<Real>)   the epilogue
//   store_output(address, stride, last lane, what `finish` gives)

struct Matrix {
    batch_strides: vec4<u32>,
    outer_stride: u32,
    inner_stride: u32,
    outer_len: u32,
    offset: u32,
}

// A tensor with the output's shape.
struct View {
    batch_strides: vec4<u32>,
    m_strides: vec4<u32>,
    column_stride: u32,
    offset: u32,
}

// The coordinates of a row of the output.
struct Row {
    batch: vec4<u32>,
    m: vec4<u32>,
}

struct Params {
    batches: vec4<u32>,
    teams: Teams,
    lhs: Matrix,
    rhs: Matrix,
    k: u32,
    zero: u32,
    windows: Windows,
    // The output, the epilogue's inputs, and then the steps that it keeps.
    views: array<View, VIEWS>,
    @align(16) scalars: Scalars,
}

@group(0) @binding(0) var<uniform> params: Params;

fn batch_coordinates(batch: u32) -> vec4<u32> {
    let sizes = params.batches;
    return batch / vec4(1u, sizes.x, sizes.x * sizes.y, sizes.x * sizes.y * sizes.z) % sizes;
}

// The address of a matrix's first element in a batch.
fn origin(matrix: Matrix, batch: u32) -> u32 {
    return matrix.offset + dot(batch_coordinates(batch), matrix.batch_strides);
}

fn address(view: View, row: Row, column: u32) -> u32 {
    return view.offset + dot(row.batch, view.batch_strides) + dot(row.m, view.m_strides) + column * view.column_stride;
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

// Finishes four results along n, and writes those that are within the output, `shift` further on.
// An epilogue can be long, so kernels call this in loops that are not unrolled.
fn write_quad(batch: vec4<u32>, m: u32, n: u32, shift: u32, sum: vec4<Real>) {
    if m < params.lhs.outer_len && n < params.rhs.outer_len {
        let row = Row(batch, m_coordinates(m));
        let view = params.views[0];
        let at = address(view, row, n) + shift;
        let last = params.rhs.outer_len - 1u - n;
        var total = sum;
        if ACCUMULATE { total += load_output(at, 0u, view.column_stride, last); }
        store_output(at, view.column_stride, last, finish(row, n, last, total));
    }
}
