// Counts the points within one cell's width of each. They are sorted by cell, and each cell has a start.
@group(0) @binding(0) var<storage, read> points: array<vec2<f32>>;
@group(0) @binding(1) var<storage, read> starts: array<u32>;
@group(0) @binding(2) var<uniform> side: i32;
@group(0) @binding(3) var<storage, read_write> result: array<u32>;

@compute @workgroup_size(64)
fn neighbours(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= arrayLength(&points) { return; }
    let own = points[id.x];
    let cell = vec2<i32>(own);
    var count = 0u;
    for (var y = max(cell.y - 1, 0); y <= min(cell.y + 1, side - 1); y++) {
        for (var x = max(cell.x - 1, 0); x <= min(cell.x + 1, side - 1); x++) {
            let end = starts[y * side + x + 1];
            for (var other = starts[y * side + x]; other < end; other++) {
                let apart = points[other] - own;
                if dot(apart, apart) < 1.0 { count++; }
            }
        }
    }
    result[id.x] = count;
}
