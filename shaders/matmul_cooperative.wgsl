// A workgroup computes a tile of results on the matrix units, from slabs of 16-bit operands in
// workgroup memory. Builds on matmul.wgsl, and on matmul_vector_slabs.wgsl or matmul_scalar_slabs.wgsl.
//
// The prelude also gives the SIZE x SIZE blocks Lhs, Rhs and Sum; THREADS_M x THREADS_N subgroups of
// SUBGROUP invocations, each with QUADS_M x QUADS_N blocks of results; a slab's DEPTH, which is STEPS
// blocks; and LHS_FETCHES, RHS_FETCHES and WRITES, an invocation's share of each copy. Here a pack is
// the bits of eight values.
//
// There are two sets of slabs: while one is multiplied the next is on its way from memory. A slab
// lies as its operand does, in lines that are padded by a pack to keep clear of each other's banks.

const THREADS = THREADS_M * THREADS_N * SUBGROUP;
const TILE = SIZE * vec2(THREADS_M * QUADS_M, THREADS_N * QUADS_N);

// These pairs are for the left operand, then the right one.
const ALONG_K = vec2(LHS_ALONG_K, RHS_ALONG_K);
const PACKS = TILE * DEPTH / 8u;
const LINE = select(TILE, vec2(DEPTH), ALONG_K) / 8u;
// In elements, as all places in a slab are.
const PITCH = (LINE + 1u) * (8u / ELEMENT_WIDTH);
const SLAB = PACKS / LINE * PITCH;
const SET = SLAB.x + SLAB.y;

var<workgroup> slabs: array<Element, 2u * SET>;
// A block for each subgroup, through which sums reach the invocations that write them.
var<workgroup> results: array<f32, THREADS_M * THREADS_N * SIZE * SIZE>;

fn of_side(pair: vec2<u32>, is_lhs: bool) -> u32 {
    return select(pair.y, pair.x, is_lhs);
}

fn load(is_lhs: bool, line: Line, step: u32, stride: u32, last_lane: u32) -> vec4<u32> {
    if is_lhs { return load_lhs(line, step, stride, last_lane); }
    return load_rhs(address_of(line), step, stride, last_lane);
}

// Where an invocation's `i`th pack of a slab starts, as (outer, k).
fn pack_place(is_lhs: bool, thread: u32, i: u32) -> vec2<u32> {
    let len = of_side(LINE, is_lhs);
    let number = min(thread + i * THREADS, of_side(PACKS, is_lhs) - 1u);
    // Written so, a compiler sees that all its packs are equally far along their lines.
    let place = vec2(number / len, 8u * ((thread + i * THREADS % len) % len));
    return select(place.yx, place, select(RHS_ALONG_K, LHS_ALONG_K, is_lhs));
}

fn line_to_fetch(is_lhs: bool, matrix: Matrix, base: u32, corner: u32, thread: u32, i: u32) -> Line {
    let last = (matrix.outer_len - 1u) & select(~7u, ~0u, select(RHS_ALONG_K, LHS_ALONG_K, is_lhs));
    return line_at(base + min(corner + pack_place(is_lhs, thread, i).x, last) * matrix.outer_stride);
}

// One pack of the slab at `k`. Past the outer edge it has arbitrary values, whose results are never
// stored. Only a `ragged` slab may reach past the end of k, and it has zeros there.
fn fetch(is_lhs: bool, matrix: Matrix, line: Line, corner: u32, thread: u32, i: u32, k: u32, ragged: bool) -> vec4<u32> {
    let at = vec2(corner, k) + pack_place(is_lhs, thread, i);
    let last_outer = matrix.outer_len - 1u;
    let last_k = params.k - 1u;
    var words: vec4<u32>;
    var inner = vec4(at.y);
    var paired = inner;
    if select(RHS_ALONG_K, LHS_ALONG_K, is_lhs) {
        let start = select(at.y, min(at.y, last_k & ~7u), ragged);
        words = load(is_lhs, line, step_to(matrix, start), matrix.inner_stride, select(7u, last_k - start, ragged));
        inner = at.y + vec4(0u, 2u, 4u, 6u);
        paired = inner + 1u;
    } else {
        let step = step_to(matrix, select(at.y, min(at.y, last_k), ragged));
        words = load(is_lhs, line, step, matrix.outer_stride, last_outer - min(at.x, last_outer & ~7u));
    }
    let kept = select(vec4(0u), vec4(0xffffu), inner <= vec4(last_k)) | select(vec4(0u), vec4(0xffff0000u), paired <= vec4(last_k));
    return select(words, words & kept, ragged);
}

fn publish(is_lhs: bool, number: u32, start: u32, words: vec4<u32>) {
    if of_side(PACKS, is_lhs) % THREADS == 0u || number < of_side(PACKS, is_lhs) {
        put_pack(start + (number + number / of_side(LINE, is_lhs)) * (8u / ELEMENT_WIDTH), words);
    }
}

fn read_lhs(start: u32, m: u32, k: u32) -> Lhs {
    if LHS_ALONG_K { return coopLoadT<Lhs>(&slabs[start + m * PITCH.x + k / ELEMENT_WIDTH], PITCH.x); }
    return coopLoad<Lhs>(&slabs[start + k * PITCH.x + m / ELEMENT_WIDTH], PITCH.x);
}

fn read_rhs(start: u32, n: u32, k: u32) -> Rhs {
    if RHS_ALONG_K { return coopLoad<Rhs>(&slabs[start + n * PITCH.y + k / ELEMENT_WIDTH], PITCH.y); }
    return coopLoadT<Rhs>(&slabs[start + k * PITCH.y + n / ELEMENT_WIDTH], PITCH.y);
}

// Writes the block that a subgroup has put in `results`. `corner` is the block's, as (m, n).
fn write_block(batch: vec4<u32>, corner: vec2<u32>, thread: u32) {
    for (var i = 0u; i < WRITES; i++) { // unroll
        let first = 4u * (thread % SUBGROUP + i * SUBGROUP);
        if first < SIZE * SIZE {
            let at = thread / SUBGROUP * SIZE * SIZE + first;
            let quad = vec4(results[at], results[at + 1u], results[at + 2u], results[at + 3u]);
            write_quad(batch, corner.x + first / SIZE, corner.y + first % SIZE, 0u, quad);
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let corner = tile_corner(group.xy, TILE);
    let bases = vec2(origin(params.lhs, group.z), origin(params.rhs, group.z));
    let subgroup = thread / SUBGROUP;
    let first = SIZE * vec2(subgroup / THREADS_N * QUADS_M, subgroup % THREADS_N * QUADS_N);

    // The last slab is the only one that can be ragged, so it goes first, outside the loop.
    let last = (params.k - 1u) / DEPTH * DEPTH;
    var lhs_lines: array<Line, LHS_FETCHES>;
    var rhs_lines: array<Line, RHS_FETCHES>;
    var next_lhs: array<vec4<u32>, LHS_FETCHES>;
    var next_rhs: array<vec4<u32>, RHS_FETCHES>;
    for (var i = 0u; i < LHS_FETCHES; i++) { // unroll
        lhs_lines[i] = line_to_fetch(true, params.lhs, bases.x, corner.x, thread, i);
        next_lhs[i] = fetch(true, params.lhs, lhs_lines[i], corner.x, thread, i, last, true);
    }
    for (var i = 0u; i < RHS_FETCHES; i++) { // unroll
        rhs_lines[i] = line_to_fetch(false, params.rhs, bases.y, corner.y, thread, i);
        next_rhs[i] = fetch(false, params.rhs, rhs_lines[i], corner.y, thread, i, last, true);
    }

    var sums: array<Sum, QUADS_M * QUADS_N>;
    var start = 0u;
    for (var k = 0u; k <= last; k += DEPTH) {
        for (var i = 0u; i < LHS_FETCHES; i++) { // unroll
            publish(true, thread + i * THREADS, start, next_lhs[i]);
        }
        for (var i = 0u; i < RHS_FETCHES; i++) { // unroll
            publish(false, thread + i * THREADS, start + SLAB.x, next_rhs[i]);
        }
        workgroupBarrier();
        if k < last {
            for (var i = 0u; i < LHS_FETCHES; i++) { // unroll
                next_lhs[i] = fetch(true, params.lhs, lhs_lines[i], corner.x, thread, i, k, false);
            }
            for (var i = 0u; i < RHS_FETCHES; i++) { // unroll
                next_rhs[i] = fetch(false, params.rhs, rhs_lines[i], corner.y, thread, i, k, false);
            }
        }
        for (var step = 0u; step < STEPS; step++) { // unroll
            var right: array<Rhs, QUADS_N>;
            for (var j = 0u; j < QUADS_N; j++) { // unroll
                right[j] = read_rhs(start + SLAB.x, first.y + SIZE * j, SIZE * step);
            }
            for (var i = 0u; i < QUADS_M; i++) { // unroll
                let left = read_lhs(start, first.x + SIZE * i, SIZE * step);
                for (var j = 0u; j < QUADS_N; j++) { // unroll
                    sums[i * QUADS_N + j] = coopMultiplyAdd(left, right[j], sums[i * QUADS_N + j]);
                }
            }
        }
        start = SET - start;
    }

    let batch = batch_coordinates(group.z);
    let own = subgroup * SIZE * SIZE;
    let stride = SIZE;
    for (var block = 0u; block < QUADS_M * QUADS_N; block++) {
        workgroupBarrier();
        // An index that is not constant would take the sums out of registers.
        for (var i = 0u; i < QUADS_M * QUADS_N; i++) { // unroll
            if block == i { coopStoreT(sums[i], &results[own], stride); }
        }
        workgroupBarrier();
        write_block(batch, corner + first + SIZE * vec2(block / QUADS_N, block % QUADS_N), thread);
    }
}
