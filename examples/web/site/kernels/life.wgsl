struct Frame { side: u32, time: f32, number: u32 }
@group(0) @binding(0) var<uniform> frame: Frame;
@group(0) @binding(1) var<storage, read_write> pixels: array<u32>;
@group(0) @binding(2) var<storage, read> previous: array<u32>;

const ALIVE = 0xff80ffc0u;
const DEAD = 0xff201010u;

fn was_alive(x: u32, y: u32) -> bool {
    return previous[y % frame.side * frame.side + x % frame.side] == ALIVE;
}

fn noise(seed: u32) -> u32 {
    let mixed = (seed ^ (seed >> 7u)) * 2654435761u;
    return ((mixed ^ (mixed >> 15u)) * 2246822519u) >> 24u;
}

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let at = id.y * frame.side + id.x;
    var count = 0u;
    for (var i = 0u; i < 9u; i++) {
        count += u32(was_alive(id.x + frame.side - 1u + i % 3u, id.y + frame.side - 1u + i / 3u));
    }
    var lives = count == 3u || (count == 4u && was_alive(id.x, id.y));
    if frame.number % 1000u == 0u {
        lives = noise(at + frame.number) < 90u;
    }
    pixels[at] = select(DEAD, ALIVE, lives);
}
