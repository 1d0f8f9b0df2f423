// The QR factorisation of a small matrix, or the reflections of a panel. Builds on householder.wgsl.
// The prelude gives IS_PANEL.

fn keep(team: Team, row: u32, column: u32, value: Scalar) {
    if team.is_present { triangle[place(team, 1u, row, column)] = value; }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let team = team_of(group.x, thread);
    load(team, 0u);
    set_identity(team, params.rows, params.columns, params.extra);
    synchronize();
    triangularize(team);
    if IS_PANEL { return; }
    apply_reflections(team);

    if !team.is_present { return; }
    for (var row = team.y; row < params.rows; row += params.lanes_down) {
        for (var column = team.x; column < params.extra; column += params.lanes_across) {
            factors[place(team, 0u, row, column)] = entry(team, row, params.columns + column);
        }
        for (var column = team.x; column < params.columns; column += params.lanes_across) {
            if row >= params.columns && row < params.extra { keep(team, row, column, Scalar()); }
        }
    }
}
