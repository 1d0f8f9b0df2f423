// A loop that would not end in a lane that reads only zeros, as a software driver's spare lanes do.

@group(0) @binding(0) var<storage, read_write> data: array<u32>;

@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var count = 0u;
    while count < 5u { count += data[id.x]; }
    var doubled = 0u;
    while doubled < 2u * count { doubled += data[id.x]; }
    data[id.x] = count + 10u * doubled;
}
