// What all of attention's kernels share. The prelude gives WORKGROUP, VALUE_QUADS and
//   load_NAME(address, step from it, stride, last lane) -> vec4<f32>, for each input
//   store_output(address, stride, last lane, vec4<f32>)

struct View {
    // For the batch, the key head, the query head within it, and the token.
    strides: vec4<u32>,
    // For a feature, or in the mask a key.
    inner_stride: u32,
    offset: u32,
}

struct Params {
    // Along the axes of `strides`.
    sizes: vec4<u32>,
    output: View,
    queries: View,
    keys: View,
    values: View,
    mask: View,
    // Of the output. The kernels for gradients take it.
    gradient: View,
    // Where they write those of the keys and of the values.
    gradient_offsets: vec2<u32>,
    // Of their launch, among all the workgroups.
    first_group: vec2<u32>,
    key_count: u32,
    features: u32,
    width: u32,
    // How many of the last keys the first token does not see. Each later one sees one more.
    hidden: u32,
    // How many workgroups, along z, share the keys of each query.
    parts: u32,
    scale: f32,
}

@group(0) @binding(0) var<uniform> params: Params;

// The least finite origin, so that keys that are all hidden add nothing, and not NaN.
fn least_origin() -> f32 { return least_finite(); }

// The queries of one key head are its rows, in the order of their tokens.
fn row_count() -> u32 {
    return params.sizes.z * params.sizes.w;
}

// How many of the first keys a row sees.
fn visible(row: u32) -> u32 {
    let hidden = params.hidden - min(row / params.sizes.z, params.hidden);
    return params.key_count - min(hidden, params.key_count);
}

// `head` counts the key heads through all the batches.
fn start(view: View, head: u32, row: u32) -> u32 {
    let place = vec4(head / params.sizes.y, head % params.sizes.y, row % params.sizes.z, row / params.sizes.z);
    return view.offset + dot(place, view.strides);
}

// Of a part's sums for one row. They are followed by a quad with their origin and their total weight.
fn part_start(head: u32, row: u32, part: u32) -> u32 {
    return 4u * (VALUE_QUADS + 1u) * ((head * row_count() + row) * params.parts + part);
}

// e^(x - origin), for an origin that is at least x.
fn relative_exp(x: f32, origin: f32) -> f32 {
    let near = select(exp2(max((x - origin) * LOG2_E, -160.0)), x, magnitude(x) >= F32_INFINITY);
    return select(near, 0.0, bitcast<u32>(x) == (F32_SIGN | F32_INFINITY));
}

// A query that sees no key gives zeros.
fn write_mean(head: u32, row: u32, quad: u32, sum: vec4<f32>, total: f32) {
    let stride = params.output.inner_stride;
    let mean = select(sum / total, vec4(0.0), magnitude(total) == 0u);
    store_output(start(params.output, head, row) + 4u * quad * stride, stride, params.width - 1u - 4u * quad, mean);
}
