// With AVX2, lavapipe 22's own `round` leaves f64 values past 2^24 as they are. Users' kernels get a
// copy for each size, and built-in ones alias `Double`.
fn anygpu_round_f64_N(x: Double) -> Double {
    let low = floor(x);
    let is_odd = 2.0 * floor(0.5 * low) != low;
    return select(low, ceil(x), (x - low > Double(0.5)) | ((x - low == Double(0.5)) & is_odd));
}
