// Prepares a matrix for an iteration. Builds on team.wgsl.

struct Scaling {
    // What the values have to be multiplied by: a power of two, or NaN if the matrix was not finite.
    factor: Real,
    // What the vectors have to be multiplied by: 1, or NaN likewise.
    validity: Real,
    // The largest entry now.
    largest: Real,
}

// Brings the matrix in the columns from `first` on to where its squares are in range. One that is not finite
// becomes zeros, so that no loop depends on a NaN.
fn rescale(team: Team, first: u32) -> Scaling {
    var own = Real();
    var own_faults = Real();
    for (var row = team.y; row < params.rows; row += params.lanes_down) {
        for (var column = team.x; column < params.columns; column += params.lanes_across) {
            let value = entry(team, row, first + column);
            if is_finite(value) { own = max(own, rough_modulus(value)); } else { own_faults = 1.0; }
        }
    }
    var largest = team_max(team, own);
    let is_valid = team_max(team, own_faults) == 0.0;
    var scale = Real(1.0);
    var inverse = Real(1.0);
    for (var step = 0u; step < SCALE_STEPS && largest > 0.0 && (largest < 1.0 || largest >= 0x1p16); step++) {
        let change = select(Real(0x1p-16), Real(0x1p16), largest < 1.0);
        inverse *= select(Real(0x1p16), Real(0x1p-16), largest < 1.0);
        scale *= change;
        largest *= change;
    }
    for (var row = team.y; row < params.rows; row += params.lanes_down) {
        for (var column = team.x; column < params.columns; column += params.lanes_across) {
            set_entry(team, row, first + column, select(Scalar(), entry(team, row, first + column) * scale, is_valid));
        }
    }
    synchronize();
    return Scaling(select(not_a_number(), inverse, is_valid), select(not_a_number(), Real(1.0), is_valid), largest);
}
