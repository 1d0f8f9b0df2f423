// A convolution in which each channel has a filter of its own. Builds on matmul_windows.wgsl.
//
// No value serves two channels, so there are no tiles. An invocation sums four neighbouring channels,
// which are n, and its neighbours take the next ones, so that they read and write whole cache lines.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let quads = (params.rhs.outer_len + 3u) / 4u;
    let m = id.x / quads;
    let n = 4u * (id.x % quads);
    if m >= params.lhs.outer_len { return; }
    let window = line_at(id.z * params.lhs.outer_len + m);
    let filters = origin(params.rhs, id.z) + n;
    let last = params.rhs.outer_len - 1u - n;
    var sum = vec4<Real>();
    for (var k = 0u; k < params.k; k++) {
        sum += read_window(window, k, n, 1u, last) * load_filters(filters, term(k, params.windows.rhs_k_strides), 1u, last);
    }
    write_quad(batch_coordinates(id.z), m, n, 0u, sum);
}
