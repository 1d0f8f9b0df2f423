// The eigenvalues and vectors of a small matrix, by the complex QR algorithm. Builds on scaling.wgsl.
//
// Its steps depend on the values, so one lane of each team takes them. The tile has the matrix, and then the
// vectors, and a row below for one vector of the triangular form. The prelude gives IS_REAL.

// For each eigenvalue, as in LAPACK.
const MAX_ITERATIONS = 30u;

const MAX_BALANCING_SWEEPS = 20u;
// Of a row of the vectors, whose squares must stay in range.
const MAX_FACTOR = Real(0x1p40);

// Makes each row about as large as its column, by a similarity of powers of two, which the vectors take in.
// Without it, a badly scaled matrix loses its eigenvalues to rounding. Returns the largest entry.
fn balance(team: Team) -> Real {
    let size = params.rows;
    var largest = Real();
    var is_balanced = false;
    for (var sweep = 0u; sweep < MAX_BALANCING_SWEEPS && !is_balanced; sweep++) {
        is_balanced = true;
        largest = 0.0;
        for (var index = 0u; index < size; index++) {
            var column = Real();
            var row = Real();
            for (var other = 0u; other < size; other++) {
                column += rough_modulus(entry(team, other, index));
                row += rough_modulus(entry(team, index, other));
                largest = max(largest, rough_modulus(entry(team, index, other)));
            }
            if min(column, row) < TINY { continue; }
            let earlier = real(entry(team, index, size + index));
            var factor = Real(1.0);
            var inverse = Real(1.0);
            while 4.0 * column * factor <= row * inverse && earlier * factor < MAX_FACTOR {
                factor *= 2.0;
                inverse *= 0.5;
            }
            while 4.0 * row * inverse <= column * factor && earlier * factor * MAX_FACTOR > 1.0 {
                factor *= 0.5;
                inverse *= 2.0;
            }
            if factor == 1.0 { continue; }
            is_balanced = false;
            for (var other = 0u; other < size; other++) {
                if other == index { continue; }
                set_entry(team, other, index, entry(team, other, index) * factor);
                set_entry(team, index, other, entry(team, index, other) * inverse);
            }
            set_entry(team, index, size + index, from_real(earlier * factor));
        }
    }
    return largest;
}

// The similarity on rows and columns `top` and `top + 1` that takes (a, b) to (r, 0).
fn rotate(team: Team, top: u32, a: Scalar, b: Scalar) {
    if rough_modulus(b) < TINY { return; }
    let size = params.rows;
    let norm = hypotenuse(modulus(a), modulus(b));
    var u = shrunk(a, norm);
    var v = shrunk(b, norm);
    // A device's roots and quotients may always err the same way, which would add up over the iterations.
    let correction = 0.5 * (1.0 - (squared(u) + squared(v)));
    u += u * correction;
    v += v * correction;
    for (var column = 0u; column < size; column++) {
        let x = entry(team, top, column);
        let y = entry(team, top + 1u, column);
        set_entry(team, top, column, times(conj(u), x) + times(conj(v), y));
        set_entry(team, top + 1u, column, times(u, y) - times(v, x));
    }
    for (var row = 0u; row < size; row++) {
        for (var part = 0u; part < 2u; part++) { // unroll
            let x = entry(team, row, part * size + top);
            let y = entry(team, row, part * size + top + 1u);
            set_entry(team, row, part * size + top, times(x, u) + times(y, v));
            set_entry(team, row, part * size + top + 1u, times(y, conj(u)) - times(x, conj(v)));
        }
    }
}

fn annihilate(team: Team, row: u32, column: u32) {
    rotate(team, row - 1u, entry(team, row - 1u, column), entry(team, row, column));
    set_entry(team, row, column, Scalar());
}

fn square_root(z: Scalar) -> Scalar {
    let larger = sqrt(0.5 * (abs(z.x) + modulus(z)));
    if larger == 0.0 { return z; }
    let smaller = quotient(0.5 * z.y, larger);
    return select(Scalar(larger, smaller), Scalar(smaller, larger), z.x < 0.0);
}

// Wilkinson's: the eigenvalue of the last 2x2 block that is nearer to its corner. Every tenth breaks a cycle.
fn shift_for(team: Team, last: u32, iteration: u32) -> Scalar {
    let corner = entry(team, last, last);
    let below = entry(team, last, last - 1u);
    if iteration % 10u == 9u { return corner + from_real(0.75 * modulus(below)); }
    let product = times(entry(team, last - 1u, last), below);
    let gap = (entry(team, last - 1u, last - 1u) - corner) * 0.5;
    let root = square_root(times(gap, gap) + product);
    let divisor = select(gap + root, gap - root, dot(gap, root) < 0.0);
    if rough_modulus(divisor) < TINY { return corner; }
    return corner - over(product, divisor);
}

// Whether the entry to the left of a diagonal one is lost in the rounding of its neighbours there.
fn is_negligible(team: Team, row: u32, largest: Real) -> bool {
    let neighbours = rough_modulus(entry(team, row, row)) + rough_modulus(entry(team, row - 1u, row - 1u));
    return rough_modulus(entry(team, row, row - 1u)) <= max(max(neighbours, largest * EPSILON) * (EPSILON / 2.0), TINY);
}

// Whether an eigenvalue of a real matrix is complex only by rounding.
fn is_real(team: Team, column: u32, largest: Real) -> bool {
    let value = entry(team, column, column);
    var has_partner = false;
    for (var other = 0u; other < params.rows; other++) {
        has_partner |= rough_modulus(entry(team, other, other) - conj(value)) < abs(value.y);
    }
    return abs(value.y) <= select(largest, abs(value.x), has_partner) * Real(params.rows) * (4.0 * EPSILON);
}

// Makes the matrix triangular, and returns whether that has converged.
fn schur(team: Team, largest: Real) -> bool {
    for (var column = 0u; column + 2u < params.rows; column++) {
        for (var row = params.rows - 1u; row > column + 1u; row--) { annihilate(team, row, column); }
    }
    var last = params.rows - 1u;
    var iteration = 0u;
    var budget = MAX_ITERATIONS * params.rows;
    while last > 0u && budget > 0u {
        var first = last;
        while first > 0u && !is_negligible(team, first, largest) { first--; }
        if first > 0u { set_entry(team, first, first - 1u, Scalar()); }
        if first == last {
            last--;
            iteration = 0u;
            continue;
        }
        rotate(team, first, entry(team, first, first) - shift_for(team, last, iteration), entry(team, first + 1u, first));
        for (var row = first + 2u; row <= last; row++) { annihilate(team, row, row - 2u); }
        iteration++;
        budget--;
    }
    return last == 0u;
}

// Replaces a column of the Schur vectors by an eigenvector. It reads only that column and earlier ones.
fn back_substitute(team: Team, column: u32, largest: Real) {
    let size = params.rows;
    set_entry(team, size, column, from_real(1.0));
    for (var left = column; left > 0u; left--) {
        let row = left - 1u;
        var sum = Scalar();
        for (var known = left; known <= column; known++) { sum += times(entry(team, row, known), entry(team, size, known)); }
        let gap = entry(team, column, column) - entry(team, row, row);
        let least = select(largest, 1.0, largest < TINY) * EPSILON;
        let x = over(sum, select(gap, from_real(least), rough_modulus(gap) < least));
        set_entry(team, size, row, x);
        // Where eigenvalues repeat, the entries could overflow.
        let growth = max(rough_modulus(x), 1.0);
        for (var known = row; known <= column; known++) { set_entry(team, size, known, shrunk(entry(team, size, known), growth)); }
    }
    var square = Real();
    var leading = Scalar();
    for (var row = 0u; row < size; row++) {
        var sum = Scalar();
        for (var known = 0u; known <= column; known++) { sum += times(entry(team, row, size + known), entry(team, size, known)); }
        set_entry(team, row, size + column, sum);
        square += squared(sum);
        if squared(sum) > squared(leading) { leading = sum; }
    }
    let factor = shrunk(conj(phase_of(leading)), sqrt(square));
    for (var row = 0u; row < size; row++) { set_entry(team, row, size + column, times(entry(team, row, size + column), factor)); }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let team = team_of(group.x, thread);
    let size = params.rows;
    load(team, 0u);
    set_identity(team, size, size, size);
    let scaling = rescale(team, 0u);
    if !team.is_present || team.lane > 0u { return; }

    let largest = balance(team);
    let validity = select(not_a_number(), scaling.validity, schur(team, largest));
    for (var left = size; left > 0u; left--) {
        let column = left - 1u;
        var value = entry(team, column, column);
        if IS_REAL && is_real(team, column, largest) { value.y = 0.0; }
        values[place(team, 0u, 0u, column)] = value * (scaling.factor * validity);
        back_substitute(team, column, largest);
        for (var row = 0u; row < size; row++) { vectors[place(team, 1u, row, column)] = entry(team, row, size + column) * validity; }
    }
}
