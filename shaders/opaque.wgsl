// The same value, though no compiler can tell. Otherwise it might make `x - x` zero for any x, or
// `(x + y) - y` just x. Each `copy` of a value differs from the others. `params.zero` is 0.
fn opaque(x: f32, copy: u32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) ^ (params.zero * copy));
}
