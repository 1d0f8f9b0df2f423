// The eigenvalues and vectors of a small Hermitian matrix, by Jacobi's method. Builds on jacobi.wgsl and scaling.wgsl.
//
// The tile has the matrix, and then the vectors. The prelude gives `write_vector`, which may do nothing.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let team = team_of(group.x, thread);
    let size = params.rows;
    start_sweeps(thread);
    for (var row = team.y; row < size; row += params.lanes_down) {
        for (var column = team.x; column < size; column += params.lanes_across) {
            let value = given(team, max(row, column), min(row, column));
            set_entry(team, row, column, select(select(conj(value), value, column < row), from_real(real(value)), column == row));
        }
    }
    set_identity(team, size, size, params.extra);
    let scaling = rescale(team, 0u);

    for (var sweep = 0u; sweep < MAX_SWEEPS; sweep++) {
        var has_rotated = false;
        for (var turn = 0u; turn < rounds(); turn++) {
            for (var number = team.lane; number < pairs(); number += lanes()) {
                let pair = pair_of(turn, number);
                var sine = Scalar();
                if pair.y < size {
                    let product = (entry(team, pair.x, pair.y) + conj(entry(team, pair.y, pair.x))) * 0.5;
                    if rough_modulus(product) > scaling.largest * (EPSILON / 8.0) {
                        sine = sine_for(real(entry(team, pair.x, pair.x)), real(entry(team, pair.y, pair.y)), product);
                        has_rotated = true;
                    }
                }
                set_entry(team, size, number, sine);
            }
            synchronize();
            rotate_columns(team, turn, 0u, size);
            rotate_columns(team, turn, size, params.extra);
            synchronize();
            for (var number = team.y; number < pairs(); number += params.lanes_down) {
                let pair = pair_of(turn, number);
                let sine = conj(entry(team, size, number));
                if rough_modulus(sine) > 0.0 {
                    for (var column = team.x; column < size; column += params.lanes_across) { rotate(team, vec2(pair.x, column), vec2(pair.y, column), sine); }
                }
            }
            synchronize();
        }
        if !is_any_busy(thread, sweep, has_rotated) { break; }
    }

    for (var column = team.lane; column < size; column += lanes()) { set_entry(team, size, column, entry(team, column, column)); }
    synchronize();
    if !team.is_present { return; }
    for (var column = team.x; column < size; column += params.lanes_across) {
        let rank = rank_of(team, column);
        if team.y == 0u { values[place(team, 0u, 0u, rank)] = real(entry(team, size, column)) * scaling.factor; }
        for (var row = team.y; row < params.extra; row += params.lanes_down) {
            write_vector(place(team, 1u, row, rank), entry(team, row, size + column) * scaling.validity);
        }
    }
}
