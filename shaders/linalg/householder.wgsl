// Householder's reflections, I - 2 v v^H / (v^H v). Builds on team.wgsl.
//
// The kernel gives `keep(team, row, column, value)`, which gets each entry in the first rows of R.

// Reflects some columns by the vector in column `step`, which is zeros if there is nothing to do.
fn reflect_columns(team: Team, step: u32, first: u32, end: u32) {
    for (var left = first; left < end; left += params.lanes_across) {
        let column = min(left + team.x, end - 1u);
        var own_product = Scalar();
        var own_square = Real();
        for (var row = step + team.y; row < params.rows; row += params.lanes_down) {
            let v = entry(team, row, step);
            own_product += times(conj(v), entry(team, row, column));
            own_square += squared(v);
        }
        let product = column_sum(team, own_product);
        let square = column_sum(team, from_real(own_square));
        // Columns are each one lane's, but the lanes past the end have read the last.
        synchronize();
        if left + team.x < end && !is_zero(square) {
            let weight = shrunk(product, 0.5 * real(square));
            for (var row = step + team.y; row < params.rows; row += params.lanes_down) {
                set_entry(team, row, column, entry(team, row, column) - times(entry(team, row, step), weight));
            }
        }
    }
    synchronize();
}

// Replaces a column by its vector, which starts with 1, and returns the diagonal entry of R.
fn make_reflection(team: Team, step: u32) -> Scalar {
    let top = entry(team, step, step);
    var own = Real();
    for (var row = step + team.lane; row < params.rows; row += lanes()) { own = max(own, rough_modulus(entry(team, row, step))); }
    let largest = team_max(team, own);
    let unit = select(largest, Real(1.0), largest < TINY);
    own = 0.0;
    for (var row = step + 1u + team.lane; row < params.rows; row += lanes()) { own += squared(shrunk(entry(team, row, step), unit)); }
    let below = team_sum(team, own);
    synchronize();

    let is_needed = !is_zero(from_real(below));
    let signed_norm = phase_of(top) * (unit * sqrt(squared(shrunk(top, unit)) + below));
    for (var row = step + team.lane; row < params.rows; row += lanes()) {
        let v = select(over(entry(team, row, step), top + signed_norm), from_real(1.0), row == step);
        set_entry(team, row, step, select(Scalar(), v, is_needed));
    }
    synchronize();
    return select(top, -signed_norm, is_needed);
}

// Leaves the vectors in place of the matrix, with zeros above them.
fn triangularize(team: Team) {
    for (var step = 0u; step < min(params.rows, params.columns); step++) {
        let diagonal = make_reflection(team, step);
        reflect_columns(team, step, step + 1u, params.columns);
        for (var column = team.lane; column < params.columns; column += lanes()) {
            var value = select(Scalar(), diagonal, column == step);
            if column > step {
                value = entry(team, step, column);
                set_entry(team, step, column, Scalar());
            }
            keep(team, step, column, value);
        }
    }
    synchronize();
}

// Multiplies the `extra` columns after the matrix by Q.
fn apply_reflections(team: Team) {
    for (var left = min(params.rows, params.columns); left > 0u; left--) {
        reflect_columns(team, left - 1u, params.columns, params.columns + params.extra);
    }
}
