//! The bytes that each family of kernels really loads and stores, as the CUDA stand-in counts them.
//! They must be near the least possible, and near what `Stats::bytes_moved` says.

#![cfg(target_os = "linux")]

use anygpu::{AttentionOptions, DType, Device, Kernel, Result, Selector, Tensor, WindowOptions};

use crate::{process::in_child, stand_in};

crate::tests! {
    StandIn: reading_twice_shows, one_pass_over_memory, rows_in_passes, products_in_tiles;
}

const MIB: f64 = (1 << 20) as f64;

fn counting(work: fn(&Device) -> Result<()>) {
    in_child(&[("STAND_IN_TRAFFIC", "1"), ("ANYGPU_CUBLAS", "off")], 1, || {
        work(&Device::require(Selector::Cuda).unwrap()).unwrap()
    });
}

fn ones(shape: &[usize], device: &Device) -> Result<Tensor> {
    Tensor::from_vec(vec![1f32; shape.iter().product()], shape, device)
}

/// The MiB that some work moved, and those that the device reports.
fn measure(device: &Device, work: impl Fn() -> Result<Tensor>) -> Result<[f64; 2]> {
    let totals = || {
        let counts = stand_in::counts();
        [(counts.bytes_loaded + counts.bytes_stored) as u64, device.stats().bytes_moved]
    };
    let before = totals();
    work()?.eval()?;
    let after = totals();
    Ok([0, 1].map(|which| (after[which] - before[which]) as f64 / MIB))
}

/// Returns the MiB that it moved.
#[track_caller]
fn check_report(name: &str, device: &Device, work: impl Fn() -> Result<Tensor>) -> Result<f64> {
    let [moved, reported] = measure(device, work)?;
    println!("{name}: moved {moved:.3} MiB, and reported {reported:.3}");
    assert!(
        (0.95..=1.05).contains(&(reported / moved)),
        "{name} moved {moved} MiB, and reported {reported}"
    );
    Ok(moved)
}

#[track_caller]
fn check(
    name: &str,
    expected_mib: f64,
    device: &Device,
    work: impl Fn() -> Result<Tensor>,
) -> Result<()> {
    let moved = check_report(name, device, work)?;
    assert!(
        (0.99..=1.05).contains(&(moved / expected_mib)),
        "{name} moved {moved} MiB, not {expected_mib}"
    );
    Ok(())
}

fn reading_twice_shows() {
    counting(|device| {
        let kernel = Kernel::new(
            "@group(0) @binding(0) var<storage, read> x: array<f32>;
            @group(0) @binding(1) var<storage, read_write> y: array<f32>;
            @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
                y[id.x] = x[id.x] + x[id.x ^ 1u];
            }",
        )?;
        let x = ones(&[1 << 19], device)?;
        let launch = || {
            let mut y = ones(x.shape(), device)?;
            kernel.launch().read("x", &x).write("y", &mut y).elements(x.len()).map(|()| y)
        };
        assert_eq!(measure(device, launch)?, [6.0, 4.0]);
        Ok(())
    });
}

fn one_pass_over_memory() {
    counting(|device| {
        // 4 MiB each.
        let [x, y] = [ones(&[1024, 1024], device)?, ones(&[1024, 1024], device)?];
        let (row, half) = (ones(&[1024], device)?, x.cast(DType::F16).eval()?);
        let picks = Tensor::from_vec((0..1024u32).rev().collect(), &[1024], device)?;
        check("chain", 12.0, device, || Ok((&x * &y + &x).tanh()))?;
        check("transpose", 8.0, device, || x.t().contiguous())?;
        check("take", 8.0, device, || x.take(&picks, 0))?;
        check("cumsum", 8.0, device, || x.cumsum(1))?;
        check("sum of rows", 4.0, device, || x.sum(&[1]))?;
        check("sum of columns", 4.0, device, || x.sum(&[0]))?;
        check("sum of all", 4.0, device, || x.sum_all())?;
        check("argmax", 4.0, device, || x.argmax(&[1]))?;
        check("softmax", 8.0, device, || x.softmax(1))?;
        check("softmax in f16", 4.0, device, || half.reshape(&[8192, 128])?.softmax(1))?;
        check("layer_norm", 8.0, device, || x.layer_norm_affine(&row, &row, 1e-5))?;
        check("vector times matrix", 4.0, device, || row.matmul(&x))?;
        check("linear of 8 rows", 2.0, device, || half.slice(0, ..8)?.copy()?.matmul(&half.t()))?;
        Ok(())
    });
}

fn rows_in_passes() {
    counting(|device| {
        // 2 MiB.
        let x = ones(&[256, 2048], device)?;
        let long_rows = x.reshape(&[2, 1 << 18])?;
        check("softmax of long rows", 3.0 * 2.0, device, || long_rows.softmax(1))?;
        // Of 64-bit ranks. A merge loads two for each that it stores, and about two more as it searches.
        let [ranking, tiles, merge, taking] = [6.0, 8.0, 20.0, 12.0];
        check("sort", ranking + tiles + merge + taking, device, || x.sorted(1))?;
        let places = Tensor::from_vec((0..256u32).rev().collect(), &[256], device)?;
        check_report("index_add", device, || {
            let mut sums = x.clone();
            sums.index_add(&places, &x, 0).map(|()| sums)
        })
        .map(drop)
    });
}

/// An operand is read once for each tile of the results that needs it.
fn products_in_tiles() {
    counting(|device| {
        let product = |k: usize, dtype| {
            let [left, right] =
                [[8192, k], [k, 256]].map(|shape| ones(&shape, device)?.cast(dtype).eval());
            Result::<_>::Ok([left?, right?])
        };
        let [left, right] = product(48, DType::F32)?;
        check("matmul", 2.0 * 1.5 + 8.0, device, || left.matmul(&right))?;
        let [left, right] = product(96, DType::F16)?;
        check("matmul in f16", 2.0 * 1.5 + 4.0, device, || left.matmul(&right))?;

        let plain = AttentionOptions::default();
        // 1.25 MiB each, and two blocks of queries.
        let [q, k, v] = [0; 3].map(|_| ones(&[1, 40, 128, 64], device).unwrap());
        check("attention", (2.0 + 2.0 * 2.0) * 1.25, device, || q.attention(&k, &v, &plain))?;
        let [q, k, v] = [1, 2048, 2048].map(|tokens| ones(&[1, 8, tokens, 64], device).unwrap());
        check("attention of one query", 8.0, device, || q.attention(&k, &v, &plain))?;

        // The images are read once for each of nine taps. A depthwise kernel needs their channels last.
        let images = ones(&[8, 32, 34, 34], device)?;

        let [filters, depthwise] =
            [[64, 32, 3, 3], [32, 1, 3, 3]].map(|shape| ones(&shape, device).unwrap());
        let plain = WindowOptions::default();
        check("convolution", 9.0 + 2.0, device, || images.conv(&filters, &plain))?;
        check("depthwise", 2.0 * 1.13 + 9.0 + 1.0, device, || {
            images.conv(&depthwise, &plain.clone().groups(32))
        })
    });
}
