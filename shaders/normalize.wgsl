// What the kernels that normalise rows share. Builds on strided.wgsl and team_reduce.wgsl.
//
// A team takes a row a chunk at a time, with PACKS packs in each lane's registers. Either
// softmax.wgsl or standardize.wgsl says what is computed:
//   prepared(x, Summary) -> f32          the work on a value that its summary and its result share
//   summarize(&Chunk, place) -> Summary   for every lane. It leaves the chunk's values prepared
//   merge(Summary, Summary) -> Summary
//   factor(Summary) -> f32               and with it, of a prepared value,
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
    // The column of this lane's first value. For a team with no row it is past the end.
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

// The same column, though no compiler can tell. So `is_within` is worked out anew after a barrier,
// across which PoCL would keep its results in a vector of bits, and then misread that.
fn anew(first: u32, copy: u32) -> u32 {
    return first ^ (params.zero * copy);
}

fn read_chunk(row: vec4<u32>, number: u32, place: LanePosition) -> Chunk {
    var chunk: Chunk;
    chunk.first = select(params.columns, number * chunk_len() + WIDTH * place.lane, place.team < params.items);
    chunk.count = f32(min(chunk_len(), params.columns - number * chunk_len()));
    for (var i = 0u; i < PACKS; i++) { // unroll
        chunk.values[i] = evaluate_nearest(row, column_of(chunk.first, i));
    }
    return chunk;
}

// Its values are prepared.
fn write_chunk(row: vec4<u32>, chunk: Chunk, summary: Summary) {
    let by = factor(summary);
    for (var i = 0u; i < PACKS; i++) { // unroll
        var pack: Pack;
        for (var lane = 0u; lane < WIDTH; lane++) { // unroll
            pack[lane] = normalized(chunk.values[i][lane], summary, by);
        }
        if is_within(anew(chunk.first, 1u), i, 0u) { store(row, column_of(chunk.first, i), pack); }
    }
}

// Of the chunks from `first`, `stride` apart.
fn summarize_chunks(row: vec4<u32>, first: u32, stride: u32, place: LanePosition) -> Summary {
    var all: Summary;
    for (var number = first; number < chunks_per_row(); number += stride) {
        var chunk = read_chunk(row, number, place);
        let own = summarize(&chunk, place);
        if number == first { all = own; } else { all = merge(all, own); }
    }
    return all;
}

fn write_chunks(row: vec4<u32>, first: u32, stride: u32, place: LanePosition, summary: Summary) {
    for (var number = first; number < chunks_per_row(); number += stride) {
        var chunk = read_chunk(row, number, place);
        for (var i = 0u; i < PACKS; i++) { // unroll
            for (var lane = 0u; lane < WIDTH; lane++) { // unroll
                chunk.values[i][lane] = prepared(chunk.values[i][lane], summary);
            }
        }
        write_chunk(row, chunk, summary);
    }
}
