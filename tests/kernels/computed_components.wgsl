// Assigns through the computed indices that FXC cannot take.

struct Cell { pairs: array<vec2<u32>, 2>, counts: array<u32, 3> }

@group(0) @binding(0) var<storage, read_write> data: array<u32>;

var<private> cell: Cell;
var<workgroup> shared_lanes: vec4<u32>;

@compute @workgroup_size(4)
fn main(@builtin(local_invocation_index) i: u32) {
    let steps = data[i];
    var turn: mat3x2f;
    var lanes: vec4<u32>;
    var own: Cell;
    for (var k = 0u; k < steps; k++) {
        lanes[k % 4u] += k;
        turn[k % 3u][k % 2u] = f32(k);
        own.counts[k % 3u] += 1u;
    }
    turn[i % 2u] *= 2.0;
    cell.pairs[i / 2u][i % 2u] = steps;
    cell.counts[i] = 1u;
    shared_lanes[i] = lanes[i];
    workgroupBarrier();
    let digits = vec4(shared_lanes[3u - i], u32(turn[1].x), cell.pairs[1].x, own.counts[0] + cell.counts[2]);
    data[i] = dot(digits, vec4(1000u, 100u, 10u, 1u));
}
