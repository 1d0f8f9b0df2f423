// Lets the matmul kernels read a convolution's windows where they lie. Builds on matmul.wgsl.
//
// Here m and k are up to four axes each. The kernels see a left matrix whose strides are 1, and a right
// one whose stride along k is. So what they ask for are positions, which these functions turn into
// addresses. The prelude gives load_windows and load_filters, which read the two buffers; WIDTH, the
// values in a pack; LHS_IS_EVEN and RHS_IS_EVEN, which say that those are evenly spaced; and
// M_AXES and K_AXES, how many there are.

// Axes are listed from the innermost.
struct Windows {
    m_sizes: vec4<u32>,
    k_sizes: vec4<u32>,
    lhs_m_strides: vec4<u32>,
    lhs_k_strides: vec4<u32>,
    rhs_k_strides: vec4<u32>,
    output_m_strides: vec4<u32>,
    // Where each batch of the left operand starts.
    lhs: Matrix,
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

fn output_row(m: u32) -> u32 {
    return dot(coordinates(m, params.windows.m_sizes, M_AXES), params.windows.output_m_strides);
}

// `row` counts through all the batches.
fn window_start(row: u32) -> u32 {
    let m = coordinates(row % params.lhs.outer_len, params.windows.m_sizes, M_AXES);
    return origin(params.windows.lhs, row / params.lhs.outer_len) + dot(m, params.windows.lhs_m_strides);
}

fn term(k: u32, strides: vec4<u32>) -> u32 {
    return dot(coordinates(k, params.windows.k_sizes, K_AXES), strides);
}

fn load_lhs(row: u32, k: u32, unit: u32, last: u32) -> OperandPack {
    let strides = params.windows.lhs_k_strides;
    if LHS_IS_EVEN {
        return load_windows(window_start(row), term(k, strides), select(params.windows.lhs_m_strides.x, strides.x, LHS_ALONG_K), last);
    }
    var pack: OperandPack;
    for (var lane = 0u; lane < WIDTH; lane++) { // unroll
        let step = select(vec2(min(lane, last), 0u), vec2(0u, min(lane, last)), LHS_ALONG_K);
        let value = load_windows(window_start(row + step.x), term(k + step.y, strides), 0u, 0u).x;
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
