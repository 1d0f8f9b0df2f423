// Lets the matmul kernels read a convolution's windows where they lie. Builds on matmul.wgsl.
//
// Here m and k are up to four axes each. The kernels see a left matrix whose strides are 1, and a right
// one whose stride along k is. So what they ask for are positions, which these functions turn into
// addresses. The prelude gives load_windows and load_filters, which read the two buffers; WIDTH, the
// values in a pack; LHS_IS_EVEN and RHS_IS_EVEN, which say that those are evenly spaced, and all
// inside the input or all in its padding; and M_AXES, K_AXES and PADDED_AXES, how many there are.

// An axis of the input that has padding. A term is inside if its coordinate is one of `len` from `start`.
struct PaddedAxis {
    batch_strides: vec4<u32>,
    m_strides: vec4<u32>,
    k_strides: vec4<u32>,
    start: u32,
    len: u32,
}

// Axes are listed from the innermost.
struct Windows {
    m_sizes: vec4<u32>,
    k_sizes: vec4<u32>,
    lhs_m_strides: vec4<u32>,
    lhs_k_strides: vec4<u32>,
    rhs_k_strides: vec4<u32>,
    // Where each batch of the left operand starts. In the padding, that may wrap below zero.
    lhs: Matrix,
    padded: array<PaddedAxis, max(PADDED_AXES, 1u)>,
}

// The coordinates of a position on the first few of some axes.
fn coordinates(position: u32, sizes: vec4<u32>, axes: u32) -> vec4<u32> {
    var all = vec4<u32>();
    var rest = position;
    for (var axis = 0u; axis < 4u; axis++) { // unroll
        if axis + 1u < axes {
            all[axis] = rest % sizes[axis];
            rest /= sizes[axis];
        } else if axis + 1u == axes {
            all[axis] = rest;
        }
    }
    return all;
}

fn m_coordinates(m: u32) -> vec4<u32> {
    return coordinates(m, params.windows.m_sizes, M_AXES);
}

fn term(k: u32, strides: vec4<u32>) -> u32 {
    return dot(coordinates(k, params.windows.k_sizes, K_AXES), strides);
}

// A pack that starts `shift` past a term of a window, or zeros if that term is padding. `row` counts
// through all the batches.
fn read_window(row: u32, k: u32, shift: u32, stride: u32, last: u32) -> OperandPack {
    let batch = batch_coordinates(row / params.lhs.outer_len);
    let m = m_coordinates(row % params.lhs.outer_len);
    let start = params.windows.lhs.offset + dot(batch, params.windows.lhs.batch_strides) + dot(m, params.windows.lhs_m_strides) + shift;
    let step = term(k, params.windows.lhs_k_strides);
    if PADDED_AXES == 0u { return load_windows(start, step, stride, last); }
    var is_inside = true;
    for (var i = 0u; i < PADDED_AXES; i++) { // unroll
        let axis = params.windows.padded[i];
        is_inside &= dot(batch, axis.batch_strides) + dot(m, axis.m_strides) + term(k, axis.k_strides) - axis.start < axis.len;
    }
    // With no branch, a load can start before the one before it ends.
    let pack = load_windows(select(0u, start + step, is_inside), 0u, select(0u, stride, is_inside), last);
    return select(OperandPack(), pack, is_inside);
}

fn load_lhs(row: u32, k: u32, unit: u32, last: u32) -> OperandPack {
    if LHS_IS_EVEN {
        return read_window(row, k, 0u, select(params.windows.lhs_m_strides.x, params.windows.lhs_k_strides.x, LHS_ALONG_K), last);
    }
    var pack: OperandPack;
    for (var lane = 0u; lane < WIDTH; lane++) { // unroll
        let step = select(vec2(min(lane, last), 0u), vec2(0u, min(lane, last)), LHS_ALONG_K);
        let value = read_window(row + step.x, k + step.y, 0u, 0u, 0u).x;
        pack[lane * 4u / WIDTH] = with_lane(pack[lane * 4u / WIDTH], lane, value);
    }
    return pack;
}

fn load_rhs(start: u32, k: u32, stride: u32, last: u32) -> OperandPack {
    let strides = params.windows.rhs_k_strides;
    if RHS_IS_EVEN {
        return load_filters(start, term(k, strides), select(stride, strides.x, RHS_ALONG_K), last);
    }
    var pack: OperandPack;
    for (var lane = 0u; lane < WIDTH; lane++) { // unroll
        let value = load_filters(start, term(k + min(lane, last), strides), 0u, 0u).x;
        pack[lane * 4u / WIDTH] = with_lane(pack[lane * 4u / WIDTH], lane, value);
    }
    return pack;
}
