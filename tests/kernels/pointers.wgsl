// Pointer parameters into each kind of memory, and to parts of variables.
requires unrestricted_pointer_parameters;

struct Pair { first: u32, second: vec2<u32> }

@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<uniform> pair: Pair;

var<workgroup> total: u32;
var<workgroup> grid: array<array<u32, 3>, 2>;
var<workgroup> hits: atomic<u32>;
var<private> own: array<Pair, 2>;

fn bump(p: ptr<workgroup, u32>) { *p += 10u; }
fn bump_last(row: ptr<workgroup, array<u32, 3>>) { bump(&row[2]); }
fn count(p: ptr<workgroup, atomic<u32>>) -> u32 { return atomicAdd(p, 2u); }
fn last(p: ptr<storage, array<u32>>) -> u32 { return p[arrayLength(p) - 1u]; }
fn store(p: ptr<storage, u32, read_write>, x: u32) { *p = x; }
fn sum(p: ptr<uniform, vec2<u32>>) -> u32 { return p.x + p.y; }
fn fill(p: ptr<private, Pair>) { p.second.y = 7u; }

// The pointer keeps the index that it was made with.
fn advance(p: ptr<function, u32>, index: ptr<function, i32>) {
    *index += 1;
    *p = 5u;
}

@compute @workgroup_size(1)
fn main() {
    bump(&total);
    store(&data[0], total);
    bump_last(&grid[pair.first]);
    bump(&grid[1][2]);
    store(&data[pair.first], grid[1][2] + grid[0][2]);
    count(&hits);
    data[2] = count(&hits);
    data[3] = last(&source);
    data[4] = sum(&pair.second);
    fill(&own[pair.first]);
    data[5] = own[1].second.y + own[0].second.y;
    var parts = array(1u, 1u, 1u);
    var index = i32(pair.first);
    advance(&parts[index], &index);
    data[6] = 100u * parts[1] + 10u * parts[2] + u32(index);
}
