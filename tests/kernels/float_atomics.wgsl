// Deposits each particle's charge in its cell, and tries the other atomics of floats.
alias Charge = f32;

struct Totals { count: atomic<u32>, negated: atomic<Charge>, marks: array<atomic<f32>, 3> }

@group(0) @binding(0) var<storage, read> charges: array<f32>;
@group(0) @binding(1) var<storage, read_write> cells: array<atomic<f32>>;
@group(0) @binding(2) var<storage, read_write> totals: Totals;
@group(0) @binding(3) var<storage, read_write> before: array<f32>;

fn deposit(cell: ptr<storage, atomic<f32>, read_write>, charge: f32) {
    atomicAdd(cell, charge);
}

@compute @workgroup_size(50)
fn float_atomics(@builtin(global_invocation_id) id: vec3<u32>) {
    // The last cell is past the end.
    deposit(&cells[id.x % (arrayLength(&cells) + 1u)], charges[id.x]);
    atomicAdd(&totals.count, 1u);
    before[id.x] = atomicSub(&totals.negated, 0.5);
    if id.x == 0u {
        atomicStore(&totals.marks[0], 1.5);
        atomicStore(&totals.marks[1], atomicExchange(&totals.marks[0], -2.25));
        atomicStore(&totals.marks[2], 2.0 * atomicLoad(&totals.marks[0]));
    }
}
