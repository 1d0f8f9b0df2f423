// What matmul.wgsl needs for a product of plain matrices, where m is one axis.

const HAS_WINDOWS = false;
alias Windows = vec4<u32>;

fn m_coordinates(m: u32) -> vec4<u32> {
    return vec4(m, 0u, 0u, 0u);
}

// Where a line of an operand starts. Kernels find theirs before they loop over k.
alias Line = u32;

fn line_at(address: u32) -> Line {
    return address;
}

fn address_of(line: Line) -> u32 {
    return line;
}

fn step_to(matrix: Matrix, k: u32) -> u32 {
    return k * matrix.inner_stride;
}
