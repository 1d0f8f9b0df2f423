// What matmul.wgsl needs for a product of plain matrices, where m is one axis.

alias Windows = vec4<u32>;

fn m_coordinates(m: u32) -> vec4<u32> {
    return vec4(m, 0u, 0u, 0u);
}
