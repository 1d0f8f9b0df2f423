// Combines a chain's values along one axis. Builds on walk.wgsl and across.wgsl.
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

// A pack of terms, with the identity past the axis's end.
fn terms(row: vec4<u32>, column: u32, step: u32) -> Pack {
    var pack: Pack;
    if ALONG_COLUMNS {
        pack = evaluate_nearest(row, WIDTH * step);
    } else {
        pack = evaluate(vec4(min(step, params.axis_len - 1u), row.yzw), column);
    }
    for (var lane = 0u; lane < WIDTH; lane++) { // unroll
        pack[lane] = select(identity(), pack[lane], select(step, WIDTH * step + lane, ALONG_COLUMNS) < params.axis_len);
    }
    return pack;
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let seat = take_seat(group.x, thread);
    let item = min(seat.team, params.items - 1u);
    let row = unravel(select(item / packs_per_row(), item, ALONG_COLUMNS));
    let column = select(WIDTH * (item % packs_per_row()), 0u, ALONG_COLUMNS);
    let steps = select(params.axis_len, packs_per_row(), ALONG_COLUMNS);
    let stride = params.teams.parts * team_size();

    var results = identities();
    for (var step = group.y * team_size() + seat.lane; step < steps; step += IN_FLIGHT * stride) {
        var together = terms(row, column, step);
        for (var i = 0u; i < IN_FLIGHT; i++) { // unroll
            if i > 0u { together = combine_packs(together, terms(row, column, step + i * stride)); }
        }
        results = combine_packs(results, together);
    }

    for (var lane = 0u; lane < WIDTH; lane++) { // unroll
        if ALONG_COLUMNS && lane > 0u { results[0] = combine(results[0], results[lane]); }
    }
    for (var lane = 0u; lane < RESULTS; lane++) { // unroll
        results[lane] = across(results[lane], seat);
    }
    if seat.lane == 0u && seat.team < params.items {
        let view = params.views[0];
        let at = address(view, row, column) + group.y * params.teams.part_stride;
        let last = select(last_lane(column), 0u, ALONG_COLUMNS);
        if ACCUMULATE { results = combine_packs(load_output(at, 0u, view.column_stride, last), results); }
        store_output(at, view.column_stride, last, finish(row, column, results));
    }
}
