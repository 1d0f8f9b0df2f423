// What the kernels that normalise rows share. Builds on walk.wgsl and across.wgsl.
//
// A team takes a row a chunk at a time, with PACKS packs in each lane's registers. Either
// softmax.wgsl or standardize.wgsl says what is computed:
//   summarize(Chunk, seat) -> Summary   of a chunk, for every lane
//   merge(Summary, Summary) -> Summary
//   factor(Summary) -> f32              and with it
//   normalized(x, Summary, factor)

struct Summary {
    count: f32,
    // What values are measured from: their greatest, or about their mean.
    origin: f32,
    // The sum of their exponentials, or of their squared deviations.
    spread: f32,
    // A power of two that values are multiplied by first, and the mean's distance from the origin then.
    unit: f32,
    offset: f32,
}

struct Chunk {
    values: array<Pack, PACKS>,
    // The column of this lane's first value.
    first: u32,
    // Of the whole team's values, how many are within the row.
    count: f32,
}

fn chunk_len() -> u32 {
    return PACKS * WIDTH * team_size();
}

fn chunks_per_row() -> u32 {
    return (params.columns - 1u) / chunk_len() + 1u;
}

fn column_of(first: u32, pack: u32) -> u32 {
    return first + pack * WIDTH * team_size();
}

fn is_within(first: u32, pack: u32, lane: u32) -> bool {
    return column_of(first, pack) + lane < params.columns;
}

fn read_chunk(row: vec4<u32>, number: u32, seat: Seat) -> Chunk {
    var chunk: Chunk;
    chunk.first = number * chunk_len() + WIDTH * seat.lane;
    chunk.count = f32(min(chunk_len(), params.columns - number * chunk_len()));
    for (var i = 0u; i < PACKS; i++) { // unroll
        chunk.values[i] = evaluate_nearest(row, column_of(chunk.first, i));
    }
    return chunk;
}

fn write_chunk(row: vec4<u32>, chunk: Chunk, summary: Summary) {
    let by = factor(summary);
    for (var i = 0u; i < PACKS; i++) { // unroll
        var pack: Pack;
        for (var lane = 0u; lane < WIDTH; lane++) { // unroll
            pack[lane] = normalized(chunk.values[i][lane], summary, by);
        }
        if is_within(chunk.first, i, 0u) { store(row, column_of(chunk.first, i), pack); }
    }
}

// Of the chunks from `first`, `stride` apart.
fn summarize_chunks(row: vec4<u32>, first: u32, stride: u32, seat: Seat) -> Summary {
    var all: Summary;
    for (var number = first; number < chunks_per_row(); number += stride) {
        let own = summarize(read_chunk(row, number, seat), seat);
        if number == first { all = own; } else { all = merge(all, own); }
    }
    return all;
}

fn write_chunks(row: vec4<u32>, first: u32, stride: u32, seat: Seat, summary: Summary) {
    for (var number = first; number < chunks_per_row(); number += stride) {
        write_chunk(row, read_chunk(row, number, seat), summary);
    }
}
