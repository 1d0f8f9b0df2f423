// What the kernels of linear algebra are given. Builds on numbers/.
//
// The prelude gives WORKGROUP, the inputs `lhs` and `rhs`, and the outputs by name.

struct View { offset: u32, matrix_stride: u32, row_stride: u32, column_stride: u32 }

struct Params {
    lhs: View,
    rhs: View,
    outputs: array<View, 3>,
    matrices: u32,
    // The number that this launch's first matrix has in the whole batch.
    first_matrix: u32,
    rows: u32,
    columns: u32,
    // The columns of the right-hand sides, of Q or of the vectors.
    extra: u32,
    // A team has so many lanes across a matrix, and so many down it.
    lanes_across: u32,
    lanes_down: u32,
    // The elements in a row of a team's part of the tile, and in all of that part.
    tile_stride: u32,
    tile_share: u32,
    is_upper: u32,
    has_unit_diagonal: u32,
    padding: u32,
}

@group(0) @binding(0) var<uniform> params: Params;

fn address(view: View, matrix: u32, row: u32, column: u32) -> u32 {
    return view.offset + matrix * view.matrix_stride + row * view.row_stride + column * view.column_stride;
}
