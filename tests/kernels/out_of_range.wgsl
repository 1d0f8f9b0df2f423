// Reads and writes past the end of every kind of array, in every kind of memory.

struct Body { position: vec3f, tags: array<u32, 2> }

@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@group(0) @binding(1) var<storage, read_write> bodies: array<Body>;
@group(0) @binding(2) var<storage, read_write> counts: array<atomic<u32>>;
@group(0) @binding(3) var<uniform> table: array<vec4u, 2>;

const PRIMES = array(2u, 3u);

var<private> kept = array(1u, 1u);
var<workgroup> near: array<u32, 2>;
var<workgroup> tallies: array<atomic<i32>, 2>;

fn set_one(place: ptr<function, u32>) { *place = 9u; }

@compute @workgroup_size(1)
fn main() {
    let past = data[0];
    let before = -i32(past);
    var own = array(1u, 1u);
    var lanes = vec2(1u);
    var turn = mat2x2f(1.0, 1.0, 1.0, 1.0);
    near = own;

    data[100] = 9u;
    data[before] = 9u;
    bodies[past].position.x = 9.0;
    bodies[past] = Body(vec3(9.0), array(9u, 9u));
    bodies[0].tags[past] = 9u;
    bodies[0].position[past + 1u] = 9.0;
    own[past] = 9u;
    set_one(&own[before]);
    kept[past] = 9u;
    near[past] = 9u;
    lanes[past] = 9u;
    turn[past] = vec2(9.0);
    turn[0][past] = 9.0;
    atomicStore(&counts[past], 9u);
    atomicAdd(&tallies[past], 9);
    // This would never end if the exchange only failed.
    while !atomicCompareExchangeWeak(&counts[past], atomicLoad(&counts[past]), 9u).exchanged {}

    let copy = own;
    data[0] = data[100] + data[before] + bodies[0].tags[past] + table[past].x + table[1][past + 2u];
    data[1] = own[past] + kept[past] + near[past] + lanes[past] + u32(turn[past].y + turn[1][past]);
    data[2] = copy[past] + PRIMES[past] + vec2(past)[past] + workgroupUniformLoad(&near[table[0].x]);
    let body = bodies[past];
    data[3] = u32(body.position.z) + body.tags[1] + atomicExchange(&counts[past], 9u);
    data[4] = own[0] + own[1] + kept[1] + near[1] + lanes.y + u32(turn[0].y + turn[1].y);
    data[5] = u32(atomicLoad(&tallies[1]));
}
