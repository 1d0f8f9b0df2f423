// A step of Gaussian elimination with partial pivoting. Builds on team.wgsl.

// The first row from `step` down that has the largest entry in that column.
fn find_pivot(team: Team, step: u32) -> u32 {
    var best_row = step;
    var best = Real();
    for (var row = step + team.lane; row < params.rows; row += lanes()) {
        let size = rough_modulus(entry(team, row, step));
        if size > best {
            best = size;
            best_row = row;
        }
    }
    let is_best = best == team_max(team, best);
    // The column is about to be written, and may be in a buffer.
    synchronize();
    return u32(-team_max(team, -Real(select(params.rows - 1u, best_row, is_best))));
}

// Leaves the multipliers below the diagonal. The columns up to `end` take part.
fn eliminate(team: Team, step: u32, pivot_row: u32, end: u32) {
    for (var column = team.lane; column < end; column += lanes()) {
        let displaced = entry(team, step, column);
        set_entry(team, step, column, entry(team, pivot_row, column));
        set_entry(team, pivot_row, column, displaced);
    }
    synchronize();
    let pivot = entry(team, step, step);
    if !is_zero(pivot) {
        for (var row = step + 1u + team.lane; row < params.rows; row += lanes()) {
            set_entry(team, row, step, over(entry(team, row, step), pivot));
        }
    }
    synchronize();
    subtract_multiples(team, step, step + 1u, params.rows, step + 1u, end);
}

// From each entry of a block, takes its row's entry in column `step` times its column's entry in row `step`.
fn subtract_multiples(team: Team, step: u32, top: u32, bottom: u32, left: u32, right: u32) {
    for (var column = left + team.x; column < right; column += params.lanes_across) {
        let known = entry(team, step, column);
        for (var row = top + team.y; row < bottom; row += params.lanes_down) {
            set_entry(team, row, column, entry(team, row, column) - times(entry(team, row, step), known));
        }
    }
    synchronize();
}
