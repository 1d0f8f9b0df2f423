// Running sums along each row, which a team takes in rounds. Builds on strided.wgsl.
//
// Each lane sums PACKS neighbouring packs, and the lanes' totals are then scanned through workgroup
// memory, in steps that double. A sum starts anew where key(row, column) changes; the keys are
// sorted. The prelude also gives combine(a, b), and LANE_TOTALS: WORKGROUP, or 1 if a team is one lane.

const HELD = PACKS * WIDTH;

var<workgroup> totals: array<Value, LANE_TOTALS>;

// `earlier + own`, if the two columns belong to one sum.
fn continued(earlier: Value, own: Value, row: vec4<u32>, columns: vec2<u32>) -> Value {
    let within = min(columns, vec2(params.columns - 1u));
    return select(own, combine(earlier, own), key(row, within.x) == key(row, within.y));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let place = lane_position(group.x, thread);
    let row = unravel(min(place.team, params.items - 1u));
    let next_lane = 1u << params.teams.step_bits;
    var carried = Value();
    for (var start = 0u; start < params.columns; start += HELD * team_size()) {
        let first = start + HELD * place.lane;
        var sums: array<Pack, PACKS>;
        for (var i = 0u; i < PACKS; i++) { // unroll
            sums[i] = evaluate_nearest(row, first + i * WIDTH);
        }
        var total = select(Value(), carried, place.lane == 0u);
        for (var i = 0u; i < PACKS * WIDTH; i++) { // unroll
            total = continued(total, sums[i / WIDTH][i % WIDTH], row, vec2(first + i - 1u, first + i));
            sums[i / WIDTH][i % WIDTH] = total;
        }

        var before = Value();
        carried = total;
        if LANE_TOTALS > 1u {
            let last = first + HELD - 1u;
            totals[thread] = total;
            workgroupBarrier();
            for (var reach = 1u; reach < team_size(); reach *= 2u) {
                let back = select(0u, reach, place.lane >= reach);
                let both = continued(totals[thread - back * next_lane], total, row, vec2(last - back * HELD, last));
                total = select(total, both, back > 0u);
                workgroupBarrier();
                totals[thread] = total;
                workgroupBarrier();
            }
            before = select(Value(), totals[thread - min(place.lane, 1u) * next_lane], place.lane > 0u);
            carried = totals[thread + (team_size() - 1u - place.lane) * next_lane];
            workgroupBarrier();
        }

        for (var i = 0u; i < PACKS; i++) { // unroll
            let column = first + i * WIDTH;
            for (var lane = 0u; lane < WIDTH; lane++) { // unroll
                sums[i][lane] = continued(before, sums[i][lane], row, vec2(first - 1u, column + lane));
            }
            if column < params.columns && place.team < params.items { store(row, column, sums[i]); }
        }
    }
}
