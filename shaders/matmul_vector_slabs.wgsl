// Slabs of vectors for matmul_cooperative.wgsl, which take a pack in two stores.

alias Element = vec4<f16>;
const ELEMENT_WIDTH = 4u;

fn put_pack(at: u32, words: vec4<u32>) {
    slabs[at] = bitcast<vec4<f16>>(words.xy);
    slabs[at + 1u] = bitcast<vec4<f16>>(words.zw);
}
