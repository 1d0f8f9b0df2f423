// One pass of a Fourier transform. Builds on numbers/complex.wgsl.
//
// A line of `len` points takes one pass if it fits a tile of workgroup memory, and otherwise a few, in Stockham's
// order. A pass makes `len / points` short transforms of each line, and a workgroup does as many as fill its tile.
// They work in place, by decimation in frequency over mixed radices, which leaves their digits reversed.
//
// A length with a large prime factor becomes a convolution with a chirp (Bluestein's method), for which `len` is
// a longer and smooth one. All sines come from the host, in tables.
//
// The prelude gives WORKGROUP and TILE, and
//   read_source(index) -> Scalar, write_output(index, Scalar)   either buffer may be real
//   roots     the short transform's roots of unity; where it leaves each frequency; and the line's roots, fine and coarse
//   chirp     exp(-i pi j^2 / signal_len), and then the spectrum of the filter

// What happens to the points as they are read, and as they are written, in this order.
const MIRRORS = 1u;
const CONJUGATES_SOURCE = 2u;
const CHIRPS_SOURCE = 4u;
const FILTERS = 8u;
// The whole convolution happens in the tile.
const TRANSFORMS_BACK = 16u;
const CHIRPS_OUTPUT = 32u;
const CONJUGATES_OUTPUT = 64u;
// Neighbours in memory belong to different short transforms.
const READS_ACROSS = 128u;
const WRITES_ACROSS = 256u;

const MAX_RADIX = 13u;

struct View { offset: u32, outer_stride: u32, stride: u32, inner_stride: u32 }

struct Params {
    source: View,
    output: View,
    // This launch's short transforms, among [outer, len / points, inner].
    first: u32,
    end: u32,
    inner: u32,
    flags: u32,
    len: u32,
    signal_len: u32,
    points: u32,
    // The product of the earlier passes' points.
    done: u32,
    // Past these the source is zeros, and the output is not wanted.
    source_points: u32,
    output_points: u32,
    // Four bits each, the first lowest.
    radices: u32,
    fine_bits: u32,
    @align(16) @size(16) scale: Real,
}

@group(0) @binding(0) var<uniform> params: Params;

var<workgroup> tile: array<Scalar, TILE>;

fn has(flag: u32) -> bool { return (params.flags & flag) != 0u; }

// Spreads strides that are powers of two over the banks.
fn swizzle(slot: u32) -> u32 { return slot ^ (((slot >> 4u) ^ (slot >> 8u)) & 15u); }

// One point of one short transform.
struct Place { point: u32, tile_start: u32, outer: u32, transform: u32, inner: u32, is_present: bool }

fn place_of(group: u32, slot: u32, is_across: bool) -> Place {
    let count = TILE / params.points;
    let major = slot / select(params.points, count, is_across);
    let minor = slot - major * select(params.points, count, is_across);
    let own = select(major, minor, is_across);
    let number = params.first + group * count + own;
    let row = number / params.inner;
    let per_line = params.len / params.points;
    return Place(select(minor, major, is_across), own * params.points, row / per_line, row % per_line, number % params.inner, number < params.end);
}

fn address(view: View, place: Place, index: u32) -> u32 {
    return view.offset + place.outer * view.outer_stride + index * view.stride + place.inner * view.inner_stride;
}

// exp(-2 pi i power / len).
fn line_root(power: u32) -> Scalar {
    let fine = 2u * params.points;
    let coarse = fine + (1u << params.fine_bits);
    return times(roots[fine + (power & ((1u << params.fine_bits) - 1u))], roots[coarse + (power >> params.fine_bits)]);
}

fn load(place: Place) -> Scalar {
    let index = place.transform + place.point * (params.len / params.points);
    let is_mirrored = has(MIRRORS) && 2u * index > params.signal_len;
    let stored = select(index, params.signal_len - index, is_mirrored);
    if !place.is_present || stored >= params.source_points || (has(MIRRORS) && index >= params.signal_len) {
        return Scalar();
    }
    var z = read_source(address(params.source, place, stored));
    if has(MIRRORS) && (index == 0u || 2u * index == params.signal_len) { z.y = 0.0; }
    if is_mirrored != has(CONJUGATES_SOURCE) { z = conj(z); }
    if has(CHIRPS_SOURCE) { z = times(z, chirp[index]); }
    if params.done > 1u {
        z = times(z, line_root(place.point * (place.transform % params.done) * (params.len / (params.done * params.points))));
    }
    return z;
}

// The conjugate makes the next forward transform an inverse one.
fn filtered(z: Scalar, frequency: u32) -> Scalar { return conj(times(z, chirp[params.signal_len + frequency])); }

fn reversed(frequency: u32) -> u32 { return u32(roots[params.points + frequency].x); }

fn store(place: Place) {
    let phase = place.transform % params.done;
    let index = (place.transform - phase) * params.points + phase + place.point * params.done;
    if !place.is_present || index >= params.output_points { return; }
    var z = tile[swizzle(place.tile_start + select(reversed(place.point), place.point, has(TRANSFORMS_BACK)))];
    if has(FILTERS) { z = filtered(z, index); }
    if has(CHIRPS_OUTPUT) { z = times(conj(z), chirp[index]); }
    if has(CONJUGATES_OUTPUT) { z = conj(z); }
    write_output(address(params.output, place, index), z * params.scale);
}

// The points of one butterfly are `span` apart. Going back is the transpose, so the twiddles then come first.
struct Butterfly { start: u32, span: u32, power: u32, is_back: bool }

fn take(butterfly: Butterfly, leg: u32) -> Scalar {
    let z = tile[swizzle(butterfly.start + leg * butterfly.span)];
    if !butterfly.is_back || leg == 0u { return z; }
    return times(z, roots[leg * butterfly.power]);
}

fn put(butterfly: Butterfly, leg: u32, value: Scalar) {
    var z = value;
    if !butterfly.is_back && leg > 0u { z = times(z, roots[leg * butterfly.power]); }
    tile[swizzle(butterfly.start + leg * butterfly.span)] = z;
}

fn radix_four(butterfly: Butterfly) {
    let a = take(butterfly, 0u);
    let b = take(butterfly, 1u);
    let c = take(butterfly, 2u);
    let d = take(butterfly, 3u);
    let rotated = Scalar(b.y - d.y, d.x - b.x);
    put(butterfly, 0u, (a + c) + (b + d));
    put(butterfly, 1u, (a - c) + rotated);
    put(butterfly, 2u, (a + c) - (b + d));
    put(butterfly, 3u, (a - c) - rotated);
}

fn any_radix(butterfly: Butterfly, radix: u32) {
    var legs: array<Scalar, MAX_RADIX>;
    for (var i = 0u; i < 13u; i++) { // unroll
        if i < radix { legs[i] = take(butterfly, i); }
    }
    let unit = params.points / radix;
    for (var frequency = 0u; frequency < radix; frequency++) {
        var sum = Scalar();
        var power = 0u;
        for (var i = 0u; i < 13u; i++) { // unroll
            if i < radix {
                sum += times(legs[i], roots[power]);
                power += frequency * unit;
                power -= select(0u, params.points, power >= params.points);
            }
        }
        put(butterfly, frequency, sum);
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let slots = TILE / params.points * params.points;
    for (var slot = thread; slot < slots; slot += WORKGROUP) {
        let place = place_of(group.x, slot, has(READS_ACROSS));
        tile[swizzle(place.tile_start + place.point)] = load(place);
    }
    workgroupBarrier();

    // To go back, the filter is a step of its own, and then come the same radices in reverse.
    let stages = (35u - countLeadingZeros(params.radices)) / 4u;
    var size = params.points;
    for (var step = 0u; step < select(stages, 2u * stages + 1u, has(TRANSFORMS_BACK)); step++) {
        if step == stages {
            for (var slot = thread; slot < slots; slot += WORKGROUP) {
                let frequency = slot % params.points;
                let at = swizzle(slot - frequency + reversed(frequency));
                tile[at] = filtered(tile[at], frequency);
            }
        } else {
            let is_back = step > stages;
            let radix = (params.radices >> (4u * select(step, 2u * stages - step, is_back))) & 15u;
            let span = select(size / radix, size, is_back);
            for (var number = thread; number < slots / radix; number += WORKGROUP) {
                let phase = number % span;
                let butterfly = Butterfly((number - phase) * radix + phase, span, phase * (params.points / (span * radix)), is_back);
                if radix == 4u { radix_four(butterfly); } else { any_radix(butterfly, radix); }
            }
            size = select(span, span * radix, is_back);
        }
        workgroupBarrier();
    }

    for (var slot = thread; slot < slots; slot += WORKGROUP) {
        store(place_of(group.x, slot, has(WRITES_ACROSS)));
    }
}
