// Mixes aliases with the types that they name, which naga takes for different types.

alias Pair = array<f32, 2>;
alias Ends = array<f32, 2>;
alias Quad = vec4<u32>;

struct Span { ends: Pair, steps: array<Quad, 1> }

@group(0) @binding(0) var<storage, read_write> data: array<u32>;

fn swapped(pair: array<f32, 2>) -> Ends { return Pair(pair[1], pair[0]); }
fn widen(pair: ptr<function, Ends>) { (*pair)[1] += 10.0; }

@compute @workgroup_size(1)
fn main() {
    var ends = array<f32, 2>(f32(data[0]), f32(data[1]));
    ends = swapped(ends);
    widen(&ends);
    let span = Span(ends, array(Quad(data[0])));
    var all: array<Pair, 2>;
    all[data[0] % 2u] = swapped(span.ends);
    data[0] = u32(all[1][0]);
    data[1] = u32(all[1][1]) + span.steps[0].w;
}
