// The LU factorisation. Builds on elimination.wgsl. The prelude gives IS_PANEL.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let team = team_of(group.x, thread);
    load(team, 0u);
    if team.is_present {
        for (var row = team.lane; row < params.rows; row += lanes()) { order[place(team, 1u, row, 0u)] = row; }
    }
    storageBarrier();
    workgroupBarrier();

    let is_leader = team.is_present && team.lane == 0u;
    var parity = Real(1.0);
    for (var step = 0u; step < params.columns; step++) {
        let pivot_row = find_pivot(team, step);
        if is_leader && pivot_row != step {
            let displaced = order[place(team, 1u, step, 0u)];
            order[place(team, 1u, step, 0u)] = order[place(team, 1u, pivot_row, 0u)];
            order[place(team, 1u, pivot_row, 0u)] = displaced;
            parity = -parity;
        }
        eliminate(team, step, pivot_row, params.columns);
    }

    if is_leader { signs[place(team, 2u, 0u, 0u)] = parity; }
    if team.is_present && !IS_PANEL {
        for (var row = team.y; row < params.rows; row += params.lanes_down) {
            for (var column = team.x; column < params.columns; column += params.lanes_across) {
                factors[place(team, 0u, row, column)] = entry(team, row, column);
            }
        }
    }
}
