// Merges pairs of sorted runs. Builds on sort.wgsl.
//
// An invocation writes EACH neighbouring items. A binary search tells it how many items of either
// run go before them, so it needs nothing from any other.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var place = place_of(id.x * EACH);
    if !exists(place) || place.within >= params.keep { return; }
    let starts = min(place.run_start + vec2(0u, params.run / 2u), vec2(params.columns));
    let lengths = min(params.columns - starts, vec2(min(params.run / 2u, params.keep)));

    var low = place.within - min(place.within, lengths.y);
    var high = min(place.within, lengths.x);
    while low < high {
        let middle = (low + high) / 2u;
        let right = load(place.row, starts.y + place.within - middle - 1u);
        if less_i64(right, load(place.row, starts.x + middle)) != 0u { high = middle; } else { low = middle + 1u; }
    }

    var taken = vec2(low, place.within - low);
    for (var i = 0u; i < EACH; i++) { // unroll
        let heads = min(starts + taken, vec2(params.columns - 1u));
        let left = load(place.row, heads.x);
        let right = load(place.row, heads.y);
        let takes_right = taken.x >= lengths.x || (taken.y < lengths.y && less_i64(right, left) != 0u);
        store(place, select(left, right, takes_right));
        taken += vec2(u32(!takes_right), u32(takes_right));
        place.within++;
    }
}
