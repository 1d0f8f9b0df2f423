// Lets the matmul kernels read a convolution's windows where they lie. Builds on matmul.wgsl.
//
// Here m and k are up to four axes each. The kernels see a left matrix whose strides are 1, and a right
// one whose stride along k is. So what they ask for are positions, which these functions turn into
// addresses. The prelude gives load_windows and load_filters, which read the two buffers; WIDTH, the
// values in a pack; LHS_IS_EVEN and RHS_IS_EVEN, which say that those are evenly spaced, and all
// inside the input or all in its padding; HAS_TAP_MASK, if the innermost axis of k has no padding, and the
// others have at most 32 *taps* in all; RHS_IS_FLAT, if all the right one's terms are evenly spaced;
// and M_AXES, K_AXES and PADDED_AXES, how many there are.

const HAS_WINDOWS = true;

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
    // For each axis of k, these divide by the terms from one of its coordinates to the next.
    k_multipliers: vec4<u32>,
    k_shifts: vec4<u32>,
    lhs_m_strides: vec4<u32>,
    lhs_k_strides: vec4<u32>,
    rhs_k_strides: vec4<u32>,
    // Where each batch of the left operand starts. In the padding, that may wrap below zero.
    lhs: Matrix,
    padded: array<PaddedAxis, max(PADDED_AXES, 1u)>,
}

fn m_coordinates(m: u32) -> vec4<u32> {
    let sizes = params.windows.m_sizes;
    var all = vec4<u32>();
    var rest = m;
    for (var axis = 0u; axis < M_AXES; axis++) { // unroll
        all[axis] = select(rest % sizes[axis], rest, axis + 1u == M_AXES);
        rest /= sizes[axis];
    }
    return all;
}

fn quotient(k: u32, axis: u32) -> u32 {
    return (k * params.windows.k_multipliers[axis]) >> params.windows.k_shifts[axis];
}

// Where a term lies. With strides that each take back what the axis before has gone, that needs only
// quotients, and no remainders.
fn term(k: u32, strides: vec4<u32>) -> u32 {
    var place = k * strides.x;
    for (var axis = 0u; axis < K_AXES; axis++) { // unroll
        if axis > 0u {
            place += quotient(k, axis) * strides[axis];
        }
    }
    return place;
}

// All that takes a division to know about a window. Kernels find theirs before they loop over k.
struct Line {
    // Of the left operand, this is the row, counted through all the batches.
    address: u32,
    start: u32,
    // Of its first term along each padded axis, from the first that is inside.
    coordinates: array<u32, max(PADDED_AXES, 1u)>,
    // A bit for each tap that is inside.
    taps: u32,
}

fn is_inside(line: Line, k: u32) -> bool {
    var all = true;
    for (var i = 0u; i < PADDED_AXES; i++) { // unroll
        let axis = params.windows.padded[i];
        all &= line.coordinates[i] + term(k, axis.k_strides) < axis.len;
    }
    return all;
}

fn line_at(row: u32) -> Line {
    let batch = batch_coordinates(row / params.lhs.outer_len);
    let m = m_coordinates(row % params.lhs.outer_len);
    var line: Line;
    line.address = row;
    line.start = params.windows.lhs.offset + dot(batch, params.windows.lhs.batch_strides) + dot(m, params.windows.lhs_m_strides);
    for (var i = 0u; i < PADDED_AXES; i++) { // unroll
        let axis = params.windows.padded[i];
        line.coordinates[i] = dot(batch, axis.batch_strides) + dot(m, axis.m_strides) - axis.start;
    }
    if HAS_TAP_MASK {
        for (var k = 0u; k < params.k; k += params.windows.k_sizes.x) {
            line.taps |= u32(is_inside(line, k)) << quotient(k, 1u);
        }
    }
    return line;
}

fn address_of(line: Line) -> u32 {
    return line.address;
}

fn step_to(matrix: Matrix, k: u32) -> u32 {
    return k;
}

// A pack that starts `shift` past a term of a window, or zeros if that term is padding.
fn read_window(line: Line, k: u32, shift: u32, stride: u32, last: u32) -> OperandPack {
    let start = line.start + shift;
    let step = term(k, params.windows.lhs_k_strides);
    if PADDED_AXES == 0u { return load_windows(start, step, stride, last); }
    let is_read = select(is_inside(line, k), (line.taps & (1u << quotient(k, 1u))) != 0u, HAS_TAP_MASK);
    // With no branch, a load can start before the one before it ends.
    let pack = load_windows(select(0u, start + step, is_read), 0u, select(0u, stride, is_read), last);
    return select(OperandPack(), pack, is_read);
}

fn load_lhs(line: Line, k: u32, unit: u32, last: u32) -> OperandPack {
    if LHS_IS_EVEN {
        return read_window(line, k, 0u, select(params.windows.lhs_m_strides.x, params.windows.lhs_k_strides.x, LHS_ALONG_K), last);
    }
    var pack: OperandPack;
    for (var lane = 0u; lane < WIDTH; lane++) { // unroll
        var own = line;
        if !LHS_ALONG_K { own = line_at(line.address + min(lane, last)); }
        let value = read_window(own, k + select(0u, min(lane, last), LHS_ALONG_K), 0u, 0u, 0u).x;
        pack[lane * 4u / WIDTH] = with_lane(pack[lane * 4u / WIDTH], lane, value);
    }
    return pack;
}

fn filter_term(k: u32) -> u32 {
    return select(term(k, params.windows.rhs_k_strides), k * params.windows.rhs_k_strides.x, RHS_IS_FLAT);
}

fn load_rhs(start: u32, k: u32, stride: u32, last: u32) -> OperandPack {
    let strides = params.windows.rhs_k_strides;
    if RHS_IS_EVEN {
        return load_filters(start, filter_term(k), select(stride, strides.x, RHS_ALONG_K), last);
    }
    var pack: OperandPack;
    for (var lane = 0u; lane < WIDTH; lane++) { // unroll
        let value = load_filters(start, filter_term(k + min(lane, last)), 0u, 0u).x;
        pack[lane * 4u / WIDTH] = with_lane(pack[lane * 4u / WIDTH], lane, value);
    }
    return pack;
}
