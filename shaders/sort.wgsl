// What the two passes of a sort share. Rows of i64 go from `source` to `output`, in sorted runs.
// The prelude gives WORKGROUP, a power of two.

struct Params {
    rows: u32,
    columns: u32,
    // The length of the runs that this pass leaves, a power of two; and how much of each is wanted.
    run: u32,
    keep: u32,
    source_offset: u32,
    output_offset: u32,
    output_stride: u32,
    // OpenCL wants the size that the host passes.
    padding: u32,
}

@group(0) @binding(0) var<uniform> params: Params;

// Rows are counted as if each were a whole number of runs.
struct Place { row: u32, run_start: u32, within: u32 }

fn place_of(slot: u32) -> Place {
    let runs = (params.columns + params.run - 1u) / params.run;
    let run = slot / params.run;
    return Place(run / runs, run % runs * params.run, slot % params.run);
}

fn exists(place: Place) -> bool {
    return place.row < params.rows && place.run_start + place.within < params.columns;
}

fn load(row: u32, column: u32) -> Long {
    return source[params.source_offset + row * params.columns + column];
}

fn store(place: Place, item: Long) {
    if exists(place) && place.within < params.keep {
        output[params.output_offset + place.row * params.output_stride + place.run_start + place.within] = item;
    }
}
