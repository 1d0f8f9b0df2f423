// Combines a value from each lane of a team, and gives the result to them all. Builds on teams.wgsl,
// and on the kernel's type Partial and its combine(a, b).
//
// There are two levels: the first few lanes each combine a share, and then every lane combines
// those. Each level has memory of its own, so one call can follow another with no third barrier.

var<workgroup> lane_values: array<Partial, WORKGROUP>;
var<workgroup> share_values: array<Partial, WORKGROUP>;

fn team_reduce(own: Partial, place: LanePosition) -> Partial {
    let step_bits = params.teams.step_bits;
    let first = place.thread - (place.lane << step_bits);
    let shares = 1u << (params.teams.lane_bits / 2u);
    lane_values[place.thread] = own;
    workgroupBarrier();
    if place.lane < shares {
        var share = own;
        for (var lane = place.lane + shares; lane < team_size(); lane += shares) {
            share = combine(share, lane_values[first + (lane << step_bits)]);
        }
        share_values[place.thread] = share;
    }
    workgroupBarrier();
    var all = share_values[first];
    for (var lane = 1u; lane < shares; lane++) {
        all = combine(all, share_values[first + (lane << step_bits)]);
    }
    return all;
}
