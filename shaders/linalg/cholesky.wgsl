// The Cholesky factorisation of a small matrix. A pivot that is not positive leaves 0 on the diagonal. Builds on team.wgsl.

// The tile keeps the diagonal's squares.
fn diagonal(team: Team, step: u32) -> Real {
    let square = real(entry(team, step, step));
    return select(Real(), sqrt(square), is_finite_real(square) && square > 0.0);
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let team = team_of(group.x, thread);
    let size = params.rows;
    load(team, 0u);
    synchronize();
    for (var step = 0u; step < size; step++) {
        let root = diagonal(team, step);
        if root == 0.0 && team.lane == 0u { atomicMin(&status[0], params.first_matrix + team.matrix); }
        for (var row = step + 1u + team.lane; row < size; row += lanes()) {
            set_entry(team, row, step, shrunk(entry(team, row, step), root));
        }
        synchronize();
        for (var column = step + 1u + team.x; column < size; column += params.lanes_across) {
            let known = conj(entry(team, column, step));
            for (var row = column + team.y; row < size; row += params.lanes_down) {
                set_entry(team, row, column, entry(team, row, column) - times(entry(team, row, step), known));
            }
        }
        synchronize();
    }

    if !team.is_present { return; }
    for (var row = team.y; row < size; row += params.lanes_down) {
        for (var column = team.x; column < size; column += params.lanes_across) {
            var value = select(Scalar(), entry(team, row, column), column < row);
            if column == row { value = from_real(diagonal(team, row)); }
            factors[place(team, 0u, row, column)] = value;
        }
    }
}
