// The product of square matrices, in tiles that go through workgroup memory.
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<uniform> side: u32;
@group(0) @binding(3) var<storage, read_write> result: array<f32>;

var<workgroup> left: array<array<f32, 16>, 16>;
var<workgroup> right: array<array<f32, 16>, 16>;

@compute @workgroup_size(16, 16)
fn product(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_id) own: vec3<u32>) {
    var sum = 0.0;
    for (var start = 0u; start < side; start += 16u) {
        left[own.y][own.x] = a[id.y * side + start + own.x];
        right[own.y][own.x] = b[(start + own.y) * side + id.x];
        workgroupBarrier();
        for (var k = 0u; k < 16u; k++) {
            sum += left[own.y][k] * right[k][own.x];
        }
        workgroupBarrier();
    }
    result[id.y * side + id.x] = sum;
}
