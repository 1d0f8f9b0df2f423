// As team_reduce.wgsl, where 2^SHUFFLE_BITS neighbouring invocations are sure to share a subgroup.
//
// The lanes within such a run exchange their values in a butterfly, so the order is fixed. A team that
// spans several runs then takes one barrier.

// Calls use its halves in turn, so that one can follow another with no second barrier.
var<workgroup> run_values: array<Partial, 2u * WORKGROUP>;
var<private> half_in_use: u32;

// Combines the invocations whose numbers differ only in the bits from `first` up to `end`.
fn butterfly(own: Partial, first: u32, end: u32) -> Partial {
    var all = own;
    for (var bit = 0u; bit < SHUFFLE_BITS; bit++) { // unroll
        if first <= bit && bit < end {
            all = combine(all, subgroupShuffleXor(all, 1u << bit));
        }
    }
    return all;
}

fn team_reduce(own: Partial, place: LanePosition) -> Partial {
    let first = params.teams.step_bits;
    let end = first + params.teams.lane_bits;
    let of_run = butterfly(own, first, end);
    if end <= SHUFFLE_BITS {
        return of_run;
    }
    half_in_use ^= WORKGROUP;
    run_values[half_in_use + place.thread] = of_run;
    workgroupBarrier();

    // A run's lanes divide the team's runs among them, and then exchange what they have found.
    let run_step_bits = max(first, SHUFFLE_BITS);
    let runs = 1u << (end - run_step_bits);
    let share_bits = min(run_step_bits - first, end - run_step_bits);
    let start = half_in_use + (place.thread & ~((runs - 1u) << run_step_bits));
    let own_run = place.lane & ((1u << share_bits) - 1u);
    var share = run_values[start + (own_run << run_step_bits)];
    for (var later = 1u << share_bits; later < runs; later += 1u << share_bits) {
        share = combine(share, run_values[start + ((own_run + later) << run_step_bits)]);
    }
    return butterfly(share, first, first + share_bits);
}
