// Keeps each team's matrix in workgroup memory. The prelude gives TILE.

var<workgroup> tile: array<Scalar, TILE>;

fn slot(team: Team, row: u32, column: u32) -> u32 { return team.number * params.tile_share + row * params.tile_stride + column; }
fn entry(team: Team, row: u32, column: u32) -> Scalar { return tile[slot(team, row, column)]; }
fn set_entry(team: Team, row: u32, column: u32, value: Scalar) { tile[slot(team, row, column)] = value; }
fn synchronize() { workgroupBarrier(); }
