// Combines a chain's values along one axis. Builds on strided.wgsl and team_reduce.wgsl.
//
// If ALONG_COLUMNS, the terms are the columns, and a team has a row. Otherwise they are the row's x,
// and a team has a pack of columns. The lanes of all the parts take the terms in turn, IN_FLIGHT
// packs at a time. The prelude also gives RESULTS, which a team has 1 or WIDTH of; identity() and
// combine(a, b); and ACCUMULATE, to combine with what another launch left, which load_output reads.

alias Partial = Value;

fn combine_packs(a: Pack, b: Pack) -> Pack {
    var both: Pack;
    for (var lane = 0u; lane < WIDTH; lane++) { // unroll
        both[lane] = combine(a[lane], b[lane]);
    }
    return both;
}

fn identities() -> Pack {
    var pack: Pack;
    for (var lane = 0u; lane < WIDTH; lane++) { // unroll
        pack[lane] = identity();
    }
    return pack;
}

// A pack of terms. Only a `ragged` one may reach past the axis's end, and it has the identity there.
fn terms(row: vec4<u32>, column: u32, step: u32, ragged: bool) -> Pack {
    var pack: Pack;
    if !ALONG_COLUMNS {
        pack = values_at(vec4(select(step, min(step, params.axis_len - 1u), ragged), row.yzw), column);
    } else if ragged {
        pack = evaluate_nearest(row, WIDTH * step);
    } else {
        pack = values_at(row, WIDTH * step);
    }
    for (var lane = 0u; lane < WIDTH; lane++) { // unroll
        let is_past = select(step, WIDTH * step + lane, ALONG_COLUMNS) >= params.axis_len;
        pack[lane] = select(pack[lane], identity(), ragged & is_past);
    }
    return pack;
}

fn round_of_terms(row: vec4<u32>, column: u32, first: u32, stride: u32, ragged: bool) -> Pack {
    var packs: array<Pack, IN_FLIGHT>;
    for (var i = 0u; i < IN_FLIGHT; i++) { // unroll
        packs[i] = terms(row, column, first + i * stride, ragged);
    }
    // The last to arrive goes first, which keeps a compiler from waiting between the loads.
    var together = packs[IN_FLIGHT - 1u];
    for (var i = 0u; i < IN_FLIGHT; i++) { // unroll
        if i + 1u < IN_FLIGHT { together = combine_packs(together, packs[i]); }
    }
    return together;
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let place = lane_position(group.x, thread);
    let item = min(place.team, params.items - 1u);
    let row = unravel(select(item / packs_per_row(), item, ALONG_COLUMNS));
    let column = select(WIDTH * (item % packs_per_row()), 0u, ALONG_COLUMNS);
    let steps = select(params.axis_len, packs_per_row(), ALONG_COLUMNS);
    let stride = params.teams.parts * team_size();

    var results = identities();
    var step = group.y * team_size() + place.lane;
    let whole_steps = params.axis_len / select(1u, WIDTH, ALONG_COLUMNS);
    for (; step + (IN_FLIGHT - 1u) * stride < whole_steps; step += IN_FLIGHT * stride) {
        results = combine_packs(results, round_of_terms(row, column, step, stride, false));
    }
    if step < steps { results = combine_packs(results, round_of_terms(row, column, step, stride, true)); }

    for (var lane = 0u; lane < WIDTH; lane++) { // unroll
        if ALONG_COLUMNS && lane > 0u { results[0] = combine(results[0], results[lane]); }
    }
    for (var lane = 0u; lane < RESULTS; lane++) { // unroll
        results[lane] = team_reduce(results[lane], place);
    }
    if place.lane == 0u && place.team < params.items {
        let view = params.views[0];
        let at = address(view, row, column) + group.y * params.teams.part_stride;
        let last = select(last_lane(column), 0u, ALONG_COLUMNS);
        if ACCUMULATE { results = combine_packs(load_output(at, 0u, view.column_stride, last), results); }
        store_output(at, view.column_stride, last, finish(row, column, last, results));
    }
}
