// Solves a small triangular system by substitution, with an invocation for each right-hand side. Builds on params.wgsl.

fn row_at(step: u32) -> u32 { return select(step, params.rows - 1u - step, params.is_upper != 0u); }

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let matrix = id.x / params.extra;
    let side = id.x % params.extra;
    if matrix >= params.matrices { return; }
    for (var step = 0u; step < params.rows; step++) {
        let row = row_at(step);
        var x = rhs[address(params.rhs, matrix, row, side)];
        for (var earlier = 0u; earlier < step; earlier++) {
            let known = row_at(earlier);
            x -= times(lhs[address(params.lhs, matrix, row, known)], solution[address(params.outputs[0], matrix, known, side)]);
        }
        if params.has_unit_diagonal == 0u { x = over(x, lhs[address(params.lhs, matrix, row, row)]); }
        solution[address(params.outputs[0], matrix, row, side)] = x;
    }
}
