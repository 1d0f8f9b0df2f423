// What Jacobi's methods share. A sweep pairs each column with each other, in rounds of disjoint pairs. Builds on team.wgsl.
//
// The tile has a row below the matrix, for each pair's sine, and at the end for the values.

const MAX_SWEEPS = 30u;

fn pairs() -> u32 { return (params.columns + 1u) / 2u; }
fn rounds() -> u32 { return 2u * pairs() - 1u; }

// With an odd number of columns, one pair of each round has a second that is past the end.
fn pair_of(turn: u32, number: u32) -> vec2<u32> {
    return vec2((turn + number) % rounds(), select((turn + rounds() - number) % rounds(), rounds(), number == 0u));
}

// The sine of the rotation that makes the Hermitian matrix [a, product; conj(product), b] diagonal.
fn sine_for(a: Real, b: Real, product: Scalar) -> Scalar {
    let twice = 2.0 * modulus(product);
    let tangent = quotient(select(twice, -twice, b < a), abs(b - a) + hypotenuse(b - a, twice));
    return phase_of(product) * quotient(tangent, sqrt(1.0 + tangent * tangent));
}

// As Rutishauser does, this adds corrections, so that many small rotations stay orthogonal.
fn rotate(team: Team, first: vec2<u32>, second: vec2<u32>, sine: Scalar) {
    let versine = squared(sine) / (1.0 + sqrt(1.0 - squared(sine)));
    let a = entry(team, first.x, first.y);
    let b = entry(team, second.x, second.y);
    set_entry(team, first.x, first.y, a - (a * versine + times(conj(sine), b)));
    set_entry(team, second.x, second.y, b + (times(sine, a) - b * versine));
}

// Rotates each pair of the columns from `first` on.
fn rotate_columns(team: Team, turn: u32, first: u32, rows: u32) {
    for (var number = team.x; number < pairs(); number += params.lanes_across) {
        let pair = first + pair_of(turn, number);
        let sine = entry(team, params.rows, number);
        if rough_modulus(sine) > 0.0 {
            for (var row = team.y; row < rows; row += params.lanes_down) { rotate(team, vec2(row, pair.x), vec2(row, pair.y), sine); }
        }
    }
}

// The number of the last sweep that rotated anything, counting from 1.
var<workgroup> last_busy_sweep: atomic<u32>;
var<workgroup> goes_on: u32;

fn start_sweeps(thread: u32) {
    if thread == 0u { atomicStore(&last_busy_sweep, 0u); }
}

// Whether any team of the workgroup has rotated in this sweep. More sweeps change nothing for the others.
fn is_any_busy(thread: u32, sweep: u32, has_rotated: bool) -> bool {
    if has_rotated { atomicMax(&last_busy_sweep, sweep + 1u); }
    workgroupBarrier();
    if thread == 0u { goes_on = u32(atomicLoad(&last_busy_sweep) > sweep); }
    return workgroupUniformLoad(&goes_on) != 0u;
}

// Where a column's value comes in ascending order.
fn rank_of(team: Team, column: u32) -> u32 {
    let own = real(entry(team, params.rows, column));
    var rank = 0u;
    for (var other = 0u; other < params.columns; other++) {
        let value = real(entry(team, params.rows, other));
        rank += u32(value < own || (value == own && other < column));
    }
    return rank;
}
