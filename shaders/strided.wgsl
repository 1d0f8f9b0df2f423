// How the kernels that take in a chain cross a tensor: as rows, on up to four axes, of columns that
// are taken WIDTH at a time (a pack). Builds on teams.wgsl.
//
// The prelude gives ROW_AXES and VIEWS; the types Value, Pack and Scalars; and
//   evaluate(row, column, last lane) -> Pack   the chain's values, repeating or arbitrary past that lane
//   finish(row, column, last lane, Pack)       the epilogue of a reduction or a normalisation
//   store_output(address, stride, last lane, what `finish` gives)

alias Row = vec4<u32>;

struct View {
    row_strides: vec4<u32>,
    column_stride: u32,
    offset: u32,
}

struct Params {
    rows: vec4<u32>,
    teams: Teams,
    columns: u32,
    // How many teams have work.
    items: u32,
    // The part that this launch sees of the kernel's own axis: the one that it reduces, say.
    axis_start: u32,
    axis_len: u32,
    zero: u32,
    epsilon: f32,
    // The output, the inputs, and then the steps that are kept.
    views: array<View, VIEWS>,
    @align(16) scalars: Scalars,
}

@group(0) @binding(0) var<uniform> params: Params;

fn packs_per_row() -> u32 {
    return (params.columns + WIDTH - 1u) / WIDTH;
}

// The coordinates of a row, where x varies fastest.
fn unravel(number: u32) -> vec4<u32> {
    var row = vec4<u32>();
    var rest = number;
    for (var axis = 0u; axis < ROW_AXES; axis++) { // unroll
        row[axis] = select(rest % params.rows[axis], rest, axis + 1u == ROW_AXES);
        rest /= params.rows[axis];
    }
    return row;
}

fn address(view: View, row: vec4<u32>, column: u32) -> u32 {
    return view.offset + dot(row, view.row_strides) + column * view.column_stride;
}

// The last lane of a pack that is within the row; WIDTH - 1 or more if all are.
fn last_lane(column: u32) -> u32 {
    return params.columns - 1u - column;
}

fn values_at(row: Row, column: u32) -> Pack {
    return evaluate(row, column, last_lane(column));
}

// Past the row's end this is its last pack. With no branch, a load can start before the one before it ends.
fn evaluate_nearest(row: vec4<u32>, column: u32) -> Pack {
    return values_at(row, min(column, (params.columns - 1u) & ~(WIDTH - 1u)));
}

// Finishes values, and writes those that are within the row.
fn store(row: vec4<u32>, column: u32, values: Pack) {
    let view = params.views[0];
    let last = last_lane(column);
    store_output(address(view, row, column), view.column_stride, last, finish(row, column, last, values));
}
