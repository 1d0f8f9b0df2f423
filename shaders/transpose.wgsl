// Stores a chain's values where its input is dense along the columns, but the output along the
// row's x. Builds on strided.wgsl.
//
// An invocation transposes a block of WIDTH x WIDTH in its registers. A team's blocks lie one below the
// other, and neighbouring teams side by side, so that both reads and writes cover whole sectors.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let place = lane_position(group.x, thread);
    let bands = (params.axis_len - 1u) / (WIDTH * team_size()) + 1u;
    let band = place.team / packs_per_row();
    let column = WIDTH * (place.team % packs_per_row());
    let first = vec4(WIDTH * (band % bands * team_size() + place.lane), unravel(band / bands).yzw);
    if place.team >= params.items || first.x >= params.axis_len { return; }

    let last_row = params.axis_len - 1u - first.x;
    var block: array<Pack, WIDTH>;
    for (var i = 0u; i < WIDTH; i++) { // unroll
        block[i] = values_at(vec4(first.x + min(i, last_row), first.yzw), column);
    }
    let view = params.views[0];
    for (var j = 0u; j < WIDTH; j++) { // unroll
        if j <= last_lane(column) {
            var transposed: Pack;
            for (var i = 0u; i < WIDTH; i++) { // unroll
                transposed[i] = block[i][j];
            }
            store_output(address(view, first, column + j), view.row_strides.x, last_row, transposed);
        }
    }
}
