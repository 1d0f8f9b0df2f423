// The invocations that factorise one matrix together. Builds on params.wgsl, and on tile.wgsl or panel.wgsl.
//
// All teams of a workgroup take the same steps, so they can share its barriers. The prelude gives `read_lhs`.

struct Team {
    // A team past the batch's end repeats the last matrix, and writes nothing.
    matrix: u32,
    is_present: bool,
    number: u32,
    lane: u32,
    x: u32,
    y: u32,
}

fn lanes() -> u32 { return params.lanes_across * params.lanes_down; }

fn team_of(group: u32, thread: u32) -> Team {
    let number = thread / lanes();
    let matrix = group * (WORKGROUP / lanes()) + number;
    let lane = thread % lanes();
    return Team(min(matrix, params.matrices - 1u), matrix < params.matrices, number, lane, lane % params.lanes_across, lane / params.lanes_across);
}

fn given(team: Team, row: u32, column: u32) -> Scalar { return read_lhs(address(params.lhs, team.matrix, row, column)); }

fn place(team: Team, output: u32, row: u32, column: u32) -> u32 { return address(params.outputs[output], team.matrix, row, column); }

// Copies the matrix in, to the columns from `first` on.
fn load(team: Team, first: u32) {
    for (var row = team.y; row < params.rows; row += params.lanes_down) {
        for (var column = team.x; column < params.columns; column += params.lanes_across) {
            set_entry(team, row, first + column, given(team, row, column));
        }
    }
}

fn set_identity(team: Team, rows: u32, first: u32, columns: u32) {
    for (var row = team.y; row < rows; row += params.lanes_down) {
        for (var column = team.x; column < columns; column += params.lanes_across) {
            set_entry(team, row, first + column, from_real(Real(u32(row == column))));
        }
    }
}

var<workgroup> partials: array<Scalar, WORKGROUP>;

// The sum, or the greatest real part, of what some of the team's lanes give.
fn combine(team: Team, own: Scalar, first: u32, stride: u32, count: u32, is_max: bool) -> Scalar {
    let start = team.number * lanes();
    partials[start + team.lane] = own;
    workgroupBarrier();
    var total = partials[start + first];
    for (var i = 1u; i < count; i++) {
        let other = partials[start + first + i * stride];
        total = select(total + other, from_real(max(real(total), real(other))), is_max);
    }
    workgroupBarrier();
    return total;
}

fn column_sum(team: Team, own: Scalar) -> Scalar { return combine(team, own, team.x, params.lanes_across, params.lanes_down, false); }

fn combine_all(team: Team, own: Real, is_max: bool) -> Real {
    let column = combine(team, from_real(own), team.x, params.lanes_across, params.lanes_down, is_max);
    return real(combine(team, column, 0u, 1u, params.lanes_across, is_max));
}

fn team_sum(team: Team, own: Real) -> Real { return combine_all(team, own, false); }
fn team_max(team: Team, own: Real) -> Real { return combine_all(team, own, true); }
