// Keeps a workgroup's one tall matrix in the first output, which is `factors`.

fn entry(team: Team, row: u32, column: u32) -> Scalar { return factors[place(team, 0u, row, column)]; }
fn set_entry(team: Team, row: u32, column: u32, value: Scalar) { factors[place(team, 0u, row, column)] = value; }

fn synchronize() {
    storageBarrier();
    workgroupBarrier();
}
