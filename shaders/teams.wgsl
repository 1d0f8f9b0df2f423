// Divides a workgroup into teams. A team works on one item, such as a row, and its invocations are
// its lanes. The prelude gives WORKGROUP, a power of two.

struct Teams {
    // A team has 2^lane_bits lanes, which lie 2^step_bits invocations apart. So neighbouring
    // invocations are either one team's or different teams', whichever reads neighbouring memory.
    lane_bits: u32,
    step_bits: u32,
    // How many workgroups, along y, share each item; and how far apart their partial results lie.
    parts: u32,
    part_stride: u32,
}

struct LanePosition {
    team: u32,
    lane: u32,
    thread: u32,
}

fn team_size() -> u32 {
    return 1u << params.teams.lane_bits;
}

fn lane_position(group: u32, thread: u32) -> LanePosition {
    let lane_bits = params.teams.lane_bits;
    let step_bits = params.teams.step_bits;
    let team = (thread >> (lane_bits + step_bits)) | (thread & ((1u << step_bits) - 1u));
    return LanePosition(group * (WORKGROUP >> lane_bits) + team, (thread >> step_bits) & (team_size() - 1u), thread);
}
