// Notices a driver that has begun to end loops early. It is added to a user's kernel, so it has
// names of its own, and a group that puts its slot last. It tells through a texture, two texels
// wide, since the kernel may have taken every binding that a buffer could have.

@group(999999) @binding(0) var anygpu_signal: texture_storage_2d<r32uint, write>;

// Takes twice `rounds` in steps, unless the driver cuts in.
fn anygpu_count(rounds: u32) {
    let size = textureDimensions(anygpu_signal);
    var steps = 0u;
    for (; steps < rounds * size.x; steps++) {
        // Keeps the loop from being worked out in advance.
        if steps * steps + size.y == 0u { break; }
    }
    if steps != rounds * size.x { textureStore(anygpu_signal, vec2(0u), vec4(1u)); }
}

fn anygpu_canary() {
    anygpu_count(1u);
}

var<workgroup> anygpu_flag: atomic<u32>;

// Whether a lane is no invocation, and only fills up a SIMD vector. It then reads zero whatever is there.
fn anygpu_is_spare() -> bool {
    atomicOr(&anygpu_flag, 1u);
    return atomicOr(&anygpu_flag, 1u) == 0u;
}

@compute @workgroup_size(1)
fn anygpu_probe() {
    anygpu_count(40000u);
}
