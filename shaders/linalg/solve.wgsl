// Solves a small system, with its right-hand sides beside it in the tile. Builds on elimination.wgsl.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let team = team_of(group.x, thread);
    let size = params.rows;
    let end = size + params.extra;
    load(team, 0u);
    for (var row = team.y; row < size; row += params.lanes_down) {
        for (var side = team.x; side < params.extra; side += params.lanes_across) {
            set_entry(team, row, size + side, rhs[address(params.rhs, team.matrix, row, side)]);
        }
    }
    synchronize();
    for (var step = 0u; step < size; step++) {
        eliminate(team, step, find_pivot(team, step), end);
    }

    for (var left = size; left > 0u; left--) {
        let step = left - 1u;
        let pivot = entry(team, step, step);
        if is_zero(pivot) && team.lane == 0u { atomicMin(&status[0], params.first_matrix + team.matrix); }
        for (var side = team.lane; side < params.extra; side += lanes()) {
            let x = over(entry(team, step, size + side), pivot);
            set_entry(team, step, size + side, x);
            if team.is_present { solution[place(team, 0u, step, side)] = x; }
        }
        synchronize();
        subtract_multiples(team, step, 0u, step, size, end);
    }
}
