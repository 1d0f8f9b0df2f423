// Each body's acceleration towards all the others. A body is a position and a mass.
@group(0) @binding(0) var<storage, read> bodies: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read_write> result: array<vec4<f32>>;

@compute @workgroup_size(64)
fn gravity(@builtin(global_invocation_id) id: vec3<u32>) {
    let count = arrayLength(&bodies);
    if id.x >= count { return; }
    let own = bodies[id.x].xyz;
    var pull = vec3(0.0);
    for (var other = 0u; other < count; other++) {
        let body = bodies[other];
        let towards = body.xyz - own;
        let nearness = inverseSqrt(dot(towards, towards) + 0.01);
        pull += towards * (body.w * nearness * nearness * nearness);
    }
    result[id.x] = vec4(pull, 0.0);
}
