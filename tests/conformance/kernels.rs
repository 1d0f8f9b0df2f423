//! A corpus of users' kernels, which between them have every construct and built-in function.

use anygpu::{Api, DType, Device, Error, Kernel, Result, Tensor, f16};
use fastrand::Rng;

use crate::reference::{Pair, assert_exact, assert_scaled};

mod functions;

crate::cases! {
    Driver: transpose, prefix_sum, histogram, nbody, mandelbrot, constructs, memory_layout,
        pointers, atomics, float_atomics, half_storage, wide_types, whole_doubles, integer_functions,
        float_functions;
}
use functions::{float_functions, integer_functions};

/// What OpenGL would get wrong is an error there.
fn assert_refused(launched: Result<()>, reason: &str) -> Result<()> {
    let message = launched.unwrap_err().to_string();
    assert!(message.contains(reason) && message.contains("choose another device"), "{message}");
    Ok(())
}

fn transpose(device: &Device) -> Result<()> {
    let x = Pair::random(&mut Rng::with_seed(1), &[13, 21], DType::F32, device);
    let mut transposed = Tensor::zeros(&[21, 13], DType::F32, device)?;
    let kernel = Kernel::new(include_str!("../kernels/transpose.wgsl"))?;
    kernel
        .launch()
        .read("source", &x.tensor)
        .write("transposed", &mut transposed)
        .uniform("size", &[21u32, 13])
        .grid([21, 13, 1])?;
    assert_exact("transpose", &transposed, &x.values.reversed_axes());
    Ok(())
}

fn prefix_sum(device: &Device) -> Result<()> {
    let values: Vec<u32> = (0..768).map(|i| i * i % 97).collect();
    let mut data = Tensor::from_vec(values.clone(), &[768], device)?;
    Kernel::new(include_str!("../kernels/prefix_sum.wgsl"))?
        .launch()
        .write("data", &mut data)
        .elements(768)?;
    assert_eq!(
        data.to_vec::<u32>()?,
        (0..768).map(|i| values[i / 256 * 256..=i].iter().sum()).collect::<Vec<u32>>()
    );
    Ok(())
}

fn pointers(device: &Device) -> Result<()> {
    let data = Kernel::new(include_str!("../kernels/pointers.wgsl"))?
        .launch()
        .read("source", &Tensor::from_vec(vec![3u32, 4, 99], &[3], device)?)
        .field("pair.first", 1)
        .field("pair.second", [20, 3])
        .output("data", &[7], DType::U32)
        .elements(1)?;
    assert_eq!(data.to_vec::<u32>()?, [10, 20, 2, 99, 23, 7, 512]);
    Ok(())
}

fn histogram(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(2);
    let bytes: Vec<u8> = (0..1001).map(|_| rng.u8(..)).collect();
    // The last word is filled up with zeros.
    let expected = std::array::from_fn::<_, 16, _>(|bin| {
        bytes.iter().chain(&[0; 3]).filter(|&&byte| usize::from(byte) / 16 == bin).count() as u32
    });
    let (bytes, mut bins) =
        (Tensor::from_vec(bytes, &[1001], device)?, Tensor::zeros(&[16], DType::U32, device)?);
    Kernel::new(include_str!("../kernels/histogram.wgsl"))?
        .launch()
        .read("bytes", &bytes)
        .write("bins", &mut bins)
        .elements(251)?;
    assert_eq!(bins.to_vec::<u32>()?, expected);
    Ok(())
}

fn nbody(device: &Device) -> Result<()> {
    let (before, dt) = (Pair::random(&mut Rng::with_seed(3), &[37, 8], DType::F32, device), 0.125);
    let mut after = Tensor::full(&[37, 8], 9f32, device)?;
    Kernel::new(include_str!("../kernels/nbody.wgsl"))?
        .launch()
        .read("before", &before.tensor)
        .write("after", &mut after)
        .set("dt", dt)
        .elements(37)?;
    let mut expected = before.values.clone();
    for mut body in expected.outer_iter_mut() {
        for other in before.values.outer_iter() {
            let apart = [0, 1, 2].map(|axis| other[axis] - body[axis]);
            let strength = other[3] * (apart.iter().map(|x| x * x).sum::<f64>() + 0.5).powf(-1.5);
            (0..3).for_each(|axis| body[4 + axis] += apart[axis] * strength * dt);
        }
        (0..3).for_each(|axis| body[axis] += body[4 + axis] * dt);
        body[7] = 9.0;
    }
    assert_scaled("nbody", &after, &expected, &expected.mapv(|_| 4.0));
    Ok(())
}

fn mandelbrot(device: &Device) -> Result<()> {
    let mut steps = Tensor::zeros(&[27, 27], DType::U32, device)?;
    Kernel::new(include_str!("../kernels/mandelbrot.wgsl"))?
        .launch()
        .write("steps", &mut steps)
        .uniform("side", &27u32)
        .grid([27, 27, 1])?;
    let escape = |[cx, cy]: [f64; 2]| {
        std::iter::successors(Some([0.0; 2]), |[x, y]| Some([x * x - y * y + cx, 2.0 * x * y + cy]))
            .take(100)
            .take_while(|[x, y]| x * x + y * y <= 4.0)
            .count()
    };
    let mut checked = 0;
    for (at, found) in steps.to_vec::<u32>()?.into_iter().enumerate() {
        // Rounding decides the count of a point that is on the edge between two.
        let nearby = [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]].map(|[x, y]| {
            escape([
                (at % 27) as f64 / 9.0 - 2.0 + 1e-5 * x,
                (at / 27) as f64 / 9.0 - 1.5 + 1e-5 * y,
            ])
        });
        if nearby == [nearby[0]; 4] {
            assert_eq!(found as usize, nearby[0], "at {at}");
            checked += 1;
        }
    }
    assert!(checked > 700);
    Ok(())
}

fn constructs(device: &Device) -> Result<()> {
    let (inputs, mut outputs) =
        (Tensor::from_vec(vec![3, 4], &[2], device)?, Tensor::zeros(&[2, 16], DType::I32, device)?);
    let kernel = Kernel::new(include_str!("../kernels/constructs.wgsl"))?;
    let launched = kernel
        .launch()
        .read("global", &inputs)
        .write("double", &mut outputs)
        .set("7", 20)
        .set("NEGATE", true)
        .workgroups([1, 1, 1]);
    if device.info().api == Api::Gl {
        return assert_refused(launched, "`continuing` block");
    }
    launched?;
    let expected = [
        [-23, 101_102, 306, 71, 939, 12, 60, 1205, 102, 33, 14, 8, 6, 4, 0, 0],
        [-24, 101_102, 506, 115, 299, 12, 70, 2005, -1102, 18, 14, 6, 8, 4, 0, 0],
    ];
    assert_eq!(outputs.to_vec::<i32>()?, expected.concat());
    Ok(())
}

fn memory_layout(device: &Device) -> Result<()> {
    let source = Tensor::from_vec((0..64).map(|word| word as f32).collect(), &[64], device)?;
    let (mut copy, mut fields) =
        (Tensor::full(&[64], -1f32, device)?, Tensor::zeros(&[12], DType::F32, device)?);
    let mut table: [f32; 264] = std::array::from_fn(|word| word as f32);
    table[260] = f32::from_bits(1);
    let kernel = Kernel::new(include_str!("../kernels/layout.wgsl"))?;
    let launched = kernel
        .launch()
        .read("source", &source)
        .write("copy", &mut copy)
        .write("fields", &mut fields)
        .uniform("table", &table)
        .elements(1);
    if device.info().api == Api::Gl {
        return assert_refused(launched, "memory layout of `source`");
    }
    launched?;
    assert_eq!(fields.to_vec::<f32>()?, [0., 6., 7., 13., 18., 26., 32., 36., 44., 6., 255., 258.]);
    let written = [
        0, 4, 5, 6, 7, 8, 9, 10, 12, 13, 14, 16, 18, 19, 20, 21, 22, 24, 25, 26, 32, 36, 44, 45, 46,
    ];
    assert_eq!(
        copy.to_vec::<f32>()?,
        (0..64)
            .map(|word| if written.contains(&word) { word as f32 } else { -1.0 })
            .collect::<Vec<_>>()
    );
    Ok(())
}

fn atomics(device: &Device) -> Result<()> {
    let mut counters =
        Tensor::from_vec(vec![0, 0, 0, 0, u32::MAX, 0, 0, 1, 100, 0], &[10], device)?;
    Kernel::new(include_str!("../kernels/atomics.wgsl"))?
        .launch()
        .write("counters", &mut counters)
        .workgroups([3, 1, 1])?;
    let parity = (0..24).fold(0, |parity, i| parity ^ (i * i));
    assert_eq!(
        counters.to_vec::<u32>()?,
        [
            -48i32 as u32,
            -276i32 as u32,
            -18i32 as u32,
            23 << 27,
            0xff00_0000,
            0xff_ffff,
            parity,
            3u32.wrapping_pow(24),
            1,
            123
        ]
    );
    Ok(())
}

/// Only wgpu adapters may lack an optional type, and then they say so.
fn unless_lacking(
    launched: Result<()>,
    device: &Device,
    check: impl FnOnce() -> Result<()>,
) -> Result<()> {
    match launched {
        Err(error @ Error::Kernel { .. })
            if crate::family(device.info().api) == "wgpu"
                && error.to_string().contains("has no ") =>
        {
            Ok(())
        }
        launched => launched.and_then(|()| check()),
    }
}

/// Quarters add up exactly, in any order.
fn float_atomics(device: &Device) -> Result<()> {
    let charges: Vec<f32> = (0..2000).map(|i| (i % 13) as f32 / 4.0 - 1.0).collect();
    let (cells, totals, before) = Kernel::new(include_str!("../kernels/float_atomics.wgsl"))?
        .launch()
        .read("charges", &Tensor::from_vec(charges.clone(), &[2000], device)?)
        .output("cells", &[6], DType::F32)
        .output("totals", &[5], DType::F32)
        .output("before", &[2000], DType::F32)
        .elements(2000)?;
    let expected = (0..6).map(|cell| charges[cell..].iter().step_by(7).sum::<f32>());
    assert_eq!(cells.to_vec::<f32>()?, Vec::from_iter(expected));
    let totals = totals.to_vec::<f32>()?;
    assert_eq!((totals[0].to_bits(), &totals[1..]), (2000, &[-1000.0, -2.25, 1.5, -4.5][..]));
    let mut before = before.to_vec::<f32>()?;
    before.sort_by(|a, b| b.total_cmp(a));
    assert_eq!(before, Vec::from_iter((0..2000).map(|i| i as f32 / -2.0)));
    Ok(())
}

fn half_storage(device: &Device) -> Result<()> {
    let kernel = Kernel::new(
        "enable f16;
        @group(0) @binding(0) var<storage, read> quads: array<vec4<f16>>;
        @group(0) @binding(1) var<storage, read_write> halves: array<f16>;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {
            let doubled = quads[i / 2u] * 2.0h;
            halves[i] = f16(f32(doubled[i]) + 0.5) + bitcast<vec2<f16>>(bitcast<u32>(doubled.xy)).y;
        }",
    )?;
    let quads = Pair::list([1., 2., 3., 4., 5., 6., 7., 8.], DType::F16, device).tensor;
    let mut halves = Tensor::zeros(&[4], DType::F16, device)?;
    unless_lacking(
        kernel.launch().read("quads", &quads).write("halves", &mut halves).elements(4),
        device,
        || {
            assert_eq!(halves.to_vec::<f16>()?, [6.5, 8.5, 26.5, 28.5].map(f16::from_f32));
            Ok(())
        },
    )
}

fn wide_types(device: &Device) -> Result<()> {
    let kernel = Kernel::new(
        "enable wgpu_f64;
        @group(0) @binding(0) var<storage, read_write> longs: array<i64>;
        @group(0) @binding(1) var<storage, read_write> doubles: array<f64>;
        @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) {
            var pair = vec2(longs[i], 3li);
            pair[i] += 1li;
            longs[i] = (pair.x * pair.y) >> 1u;
            doubles[i] = sqrt(doubles[i]) + f64(pair.y);
        }",
    )?;
    let (mut longs, mut doubles) = (
        Tensor::from_vec(vec![1i64 << 40, -(1 << 50)], &[2], device)?,
        Tensor::from_vec(vec![2f64, 0.25], &[2], device)?,
    );
    unless_lacking(
        kernel.launch().write("longs", &mut longs).write("doubles", &mut doubles).elements(2),
        device,
        || {
            assert_eq!(
                (longs.to_vec::<i64>()?, doubles.to_vec::<f64>()?),
                (vec![(3 << 39) + 1, -(1 << 51)], vec![2f64.sqrt() + 3.0, 4.5])
            );
            Ok(())
        },
    )
}

/// Past 2^24, where a driver may take an f64 to be whole as an f32 is.
fn whole_doubles(device: &Device) -> Result<()> {
    let kernel = Kernel::new(
        "enable wgpu_f64;
        @group(0) @binding(0) var<storage, read_write> rows: array<array<f64, 5>>;
        @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
            let x = rows[id.x][0];
            rows[id.x] = array(round(vec2(x)).y, trunc(x), x % 4.0, f64(i64(x)), f64(i32(x)));
        }",
    )?;
    let values = [-218_758_241.75, 218_758_242.5, 218_758_243.5, -2.5, 0.499_999_999_999_999_94];
    let mut rows = Tensor::from_vec(values.map(|x: f64| [x; 5]).concat(), &[5, 5], device)?;
    unless_lacking(kernel.launch().write("rows", &mut rows).elements(5), device, || {
        let expected =
            values.map(|x| [x.round_ties_even(), x.trunc(), x % 4.0, x.trunc(), x.trunc()]);
        assert_eq!(rows.to_vec::<f64>()?, expected.concat());
        let x = Tensor::from_vec(values.to_vec(), &[5], device)?;
        assert_eq!(x.round().to_vec::<f64>()?, values.map(f64::round_ties_even));
        for dtype in [DType::I32, DType::I64] {
            assert_eq!(x.cast(dtype).cast(DType::F64).to_vec::<f64>()?, values.map(f64::trunc));
        }
        Ok(())
    })
}
