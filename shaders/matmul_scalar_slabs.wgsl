// Slabs of scalars for matmul_cooperative.wgsl, the only kind that Metal loads a block from.

alias Element = f16;
const ELEMENT_WIDTH = 1u;

fn put_pack(at: u32, words: vec4<u32>) {
    let low = bitcast<vec4<f16>>(words.xy);
    let high = bitcast<vec4<f16>>(words.zw);
    for (var i = 0u; i < 4u; i++) { // unroll
        slabs[at + i] = low[i];
        slabs[at + 4u + i] = high[i];
    }
}
