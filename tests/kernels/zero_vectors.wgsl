// Zero vectors inside other constructors, which naga counts as one component each.

alias Two = vec2<i32>;
alias quad = vec2f;
struct Ray { start: vec3f, turn: mat2x2f }

const UP = vec3f(vec2f(), 1.0);
const LATER = vec3(ORIGIN, 4).z;
const ORIGIN = Two();
const RAY = Ray();
override scale = 1.0;

@group(0) @binding(0) var<storage, read_write> data: array<u32>;

var<private> corner = vec4u(vec3u( /* empty */ ), 5u);

@compute @workgroup_size(1)
fn main() {
    let last = data[0];
    var point = vec4f(vec3f(), 1.0);
    let flat = vec2f();
    data[0] = u32(point[last]);
    data[1] = u32(vec4(vec2i(), 3, 4)[1]);
    data[2] = u32(UP.y + 2.0 * UP.z);
    data[3] = u32(LATER);
    data[4] = corner[last];
    data[5] = vec4(vec2(), 3, 6).w;
    data[6] = u32(vec3(vec2<bool>(), true).y) + 7u;
    data[7] = u32(vec4(RAY.start, 8.0)[last]);
    data[8] = u32(vec4(2.0, Ray().turn[1], 9.0).w + vec3(array<vec2f, 2>()[1], 3.0).y);
    data[9] = u32(vec3(flat, 10.0 * scale).z + vec3(flat, 3.0).y);
    data[10] = vec4(vec3(
        vec2u(), // The lines stay as they are.
        11u,
    ).yz, vec2u()).y;
    let nested = vec4f(vec3f(vec2f(), 12.0), 1.0);
    data[11] = u32(nested.z);
    data[12] = u32(vec4f(UP, 12.0).w + vec4f(UP, 0.0).z);
    let parts = vec3f(vec2f(1.0, 14.0), flat.x);
    data[13] = u32(vec4f(parts, 1.0).y + vec4(quad(), 3.0, 4.0)[1]);
}
