// A workgroup computes a tile of results from slabs of both operands in workgroup memory. Builds on
// matmul_blocks.wgsl. The prelude also gives DEPTH, a slab's length along k; FETCHES, the blocks of a slab
// that one invocation brings in; and WARP_N.
//
// There are two sets of slabs: while one is multiplied the next is on its way from memory, and one
// barrier a step is enough. The 32 invocations of a warp lie WARP_M x WARP_N and interleave their
// blocks, so that each read of workgroup memory is a broadcast of neighbouring quads.

const THREADS = THREADS_M * THREADS_N;
const WARP_M = 32u / WARP_N;
const LHS_QUADS = THREADS_M * QUADS_M;
const RHS_QUADS = THREADS_N * QUADS_N;
const LHS_BLOCKS = LHS_QUADS * DEPTH / 4u;
const BLOCKS = LHS_BLOCKS + RHS_QUADS * DEPTH / 4u;
const_assert FETCHES == (BLOCKS + THREADS - 1u) / THREADS;

// Indexed by set, then k, then the quads of the left slab followed by those of the right one.
const ROW = LHS_QUADS + RHS_QUADS;
var<workgroup> slabs: array<vec4<Real>, 2u * DEPTH * ROW>;

// Where in a slab a block goes, in quads of (outer, k). Where quads are read along k, two
// neighbours share each 32-byte sector of memory; more would clash in workgroup memory's banks.
fn place(number: u32, quads: u32, along_k: bool) -> vec2<u32> {
    let paired = vec2(number / 2u % quads, number / (2u * quads) * 2u + number % 2u);
    return select(vec2(number % quads, number / quads), paired, along_k);
}

fn slab_place(number: u32) -> vec2<u32> {
    let in_rhs = place(number - LHS_BLOCKS, RHS_QUADS, RHS_ALONG_K) + vec2(LHS_QUADS, 0u);
    return select(in_rhs, place(number, LHS_QUADS, LHS_ALONG_K), number < LHS_BLOCKS);
}

// `bases` and `corner` are for the left operand, then the right one.
fn lhs_lines(number: u32, bases: vec2<u32>, corner: vec2<u32>) -> Lines {
    return block_lines(true, params.lhs, bases.x, corner.x + 4u * slab_place(min(number, BLOCKS - 1u)).x);
}

fn fetch(number: u32, windows: Lines, bases: vec2<u32>, corner: vec2<u32>, k: u32, ragged: bool) -> Block {
    let at = 4u * slab_place(min(number, BLOCKS - 1u));
    if number < LHS_BLOCKS {
        // Plain lines take more registers to keep than instructions to find.
        var lines = windows;
        if !HAS_WINDOWS { lines = lhs_lines(number, bases, corner); }
        return read_block(true, params.lhs, lines, corner.x + at.x, k + at.y, ragged);
    }
    let n = corner.y + at.x - 4u * LHS_QUADS;
    return read_block(false, params.rhs, block_lines(false, params.rhs, bases.y, n), n, k + at.y, ragged);
}

fn publish(number: u32, start: u32, block: Block) {
    if BLOCKS % THREADS == 0u || number < BLOCKS {
        let at = slab_place(number);
        for (var i = 0u; i < 4u; i++) { // unroll
            slabs[start + (4u * at.y + i) * ROW + at.x] = block[i];
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let corner = tile_corner(group.xy, 4u * vec2(LHS_QUADS, RHS_QUADS));
    let bases = vec2(origin(params.lhs, group.z), origin(params.rhs, group.z));
    const WARPS_N = THREADS_N / WARP_N;
    let warp = vec2(thread / 32u / WARPS_N, thread / 32u % WARPS_N);
    let first = warp * vec2(WARP_M * QUADS_M, WARP_N * QUADS_N) + vec2(thread % 32u / WARP_N, thread % WARP_N);

    // The last slab is the only one that can be ragged, so it goes first, outside the loop.
    let last = (params.k - 1u) / DEPTH * DEPTH;
    var windows: array<Lines, FETCHES>;
    var next: array<Block, FETCHES>;
    for (var i = 0u; i < FETCHES; i++) { // unroll
        windows[i] = lhs_lines(thread + i * THREADS, bases, corner);
        next[i] = fetch(thread + i * THREADS, windows[i], bases, corner, last, true);
    }

    var sums: Sums;
    var start = 0u;
    for (var k = 0u; k <= last; k += DEPTH) {
        for (var i = 0u; i < FETCHES; i++) { // unroll
            publish(thread + i * THREADS, start, next[i]);
        }
        workgroupBarrier();
        if k < last {
            for (var i = 0u; i < FETCHES; i++) { // unroll
                next[i] = fetch(thread + i * THREADS, windows[i], bases, corner, k, false);
            }
        }
        for (var step = 0u; step < DEPTH; step++) { // unroll
            var rhs: array<vec4<Real>, QUADS_N>;
            for (var j = 0u; j < QUADS_N; j++) { // unroll
                rhs[j] = slabs[start + first.y + (step * ROW + LHS_QUADS + j * WARP_N)];
            }
            for (var i = 0u; i < QUADS_M; i++) { // unroll
                let lhs = slabs[start + first.x + (step * ROW + i * WARP_M)];
                for (var row = 0u; row < 4u; row++) { // unroll
                    for (var j = 0u; j < QUADS_N; j++) { // unroll
                        sums[(4u * i + row) * QUADS_N + j] += lhs[row] * rhs[j];
                    }
                }
            }
        }
        start = DEPTH * ROW - start;
    }
    write_sums(group.z, corner + 4u * first, 4u * vec2(WARP_M, WARP_N), sums);
}
