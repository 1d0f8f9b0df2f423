// The singular values and vectors of a small matrix, by the one-sided Jacobi method. Builds on jacobi.wgsl,
// scaling.wgsl and householder.wgsl.
//
// Rotations make the columns orthogonal, and their norms are then the values. U is the Q of those columns, in
// descending order, so it is orthonormal even where values are zero.
//
// The tile has the sorted columns, and then the matrix and V, over which U is built. The prelude gives
// HAS_VECTORS, and `write_left` and `write_right`, which do nothing without them.

// The reflections leave a phase on each column, which U takes over.
fn keep(team: Team, row: u32, column: u32, value: Scalar) {
    if row == column { set_entry(team, row, params.columns + column, phase_of(value)); }
}

// The sine that makes two columns orthogonal, or zero if they are.
fn sine_of(team: Team, pair: vec2<u32>, largest: Real) -> Scalar {
    var squares = vec2<Real>();
    var product = Scalar();
    for (var row = 0u; row < params.rows; row++) {
        let a = entry(team, row, pair.x);
        let b = entry(team, row, pair.y);
        squares += vec2(squared(a), squared(b));
        product += times(conj(a), b);
    }
    let norms = sqrt(squares);
    let is_negligible = min(norms.x, norms.y) <= largest * (EPSILON * EPSILON);
    if is_negligible || rough_modulus(product) <= EPSILON * sqrt(Real(params.rows)) * norms.x * norms.y { return Scalar(); }
    return sine_for(squares.x, squares.y, product);
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let team = team_of(group.x, thread);
    let size = params.columns;
    let vectors = select(0u, size, HAS_VECTORS);
    start_sweeps(thread);
    load(team, size);
    set_identity(team, vectors, 2u * size, vectors);
    let scaling = rescale(team, size);

    for (var sweep = 0u; sweep < MAX_SWEEPS; sweep++) {
        var has_rotated = false;
        for (var turn = 0u; turn < rounds(); turn++) {
            for (var number = team.lane; number < pairs(); number += lanes()) {
                let pair = pair_of(turn, number);
                var sine = Scalar();
                if pair.y < size { sine = sine_of(team, size + pair, scaling.largest); }
                has_rotated = has_rotated || rough_modulus(sine) > 0.0;
                set_entry(team, params.rows, number, sine);
            }
            synchronize();
            rotate_columns(team, turn, size, params.rows);
            rotate_columns(team, turn, 2u * size, vectors);
            synchronize();
        }
        if !is_any_busy(thread, sweep, has_rotated) { break; }
    }

    // The norms are negated, so that their ranks descend.
    for (var column = team.lane; column < size; column += lanes()) {
        var square = Real();
        for (var row = 0u; row < params.rows; row++) { square += squared(entry(team, row, size + column)); }
        set_entry(team, params.rows, column, from_real(-sqrt(square)));
    }
    synchronize();
    for (var column = team.x; column < size; column += params.lanes_across) {
        let rank = rank_of(team, column);
        if team.is_present && team.y == 0u { values[place(team, 0u, 0u, rank)] = abs(real(entry(team, params.rows, column))) * scaling.factor; }
        for (var row = team.y; row < params.rows; row += params.lanes_down) {
            set_entry(team, row, rank, entry(team, row, size + column));
            if team.is_present && row < vectors { write_right(place(team, 2u, row, rank), entry(team, row, 2u * size + column) * scaling.validity); }
        }
    }
    if !HAS_VECTORS { return; }

    synchronize();
    set_identity(team, params.rows, size, params.extra);
    synchronize();
    triangularize(team);
    apply_reflections(team);
    if !team.is_present { return; }
    for (var row = team.y; row < params.rows; row += params.lanes_down) {
        for (var column = team.x; column < params.extra; column += params.lanes_across) {
            write_left(place(team, 1u, row, column), entry(team, row, size + column) * scaling.validity);
        }
    }
}
