//! Convolutions, their gradients, and pools, against plain loops.

use anygpu::{
    Api, DType, Device, Result, Tensor, WindowOptions,
    internals::Configuration,
    ndarray::{ArrayD, Dimension, indices},
    value_and_grad_with,
};
use fastrand::Rng;

use crate::{
    isolated,
    reference::{Pair, assert_exact, assert_refused, assert_scaled, has_f64},
};

crate::cases! {
    Driver, Split: plain_and_depthwise;
    Host, Split: pools;
    Host: wide_three_by_three, outliers_stay_in_their_windows, nothing_is_unfolded, empty_and_refused;
    Sweep: a_taps_gradient_ignores_what_it_never_reads, a_long_depthwise_gradient_is_accurate;
    Sweep: every_staging, other_dtypes, random_geometries;
    Sweep, Large: long_sums;
}

#[derive(Clone, Copy, Debug)]
struct Slide {
    size: usize,
    taps: usize,
    stride: usize,
    dilation: usize,
    padding: (usize, usize),
}

impl Slide {
    const fn same(size: usize) -> Self {
        Self { size, taps: 3, stride: 1, dilation: 1, padding: (1, 1) }
    }

    fn room(self) -> Option<usize> {
        (self.size + self.padding.0 + self.padding.1)
            .checked_sub((self.taps - 1) * self.dilation + 1)
    }

    fn windows(self) -> usize {
        self.room().unwrap() / self.stride + 1
    }

    fn element(self, window: usize, tap: usize) -> Option<usize> {
        (window * self.stride + tap * self.dilation)
            .checked_sub(self.padding.0)
            .filter(|&at| at < self.size)
    }
}

fn options(slides: &[Slide]) -> WindowOptions {
    let each = |part: fn(&Slide) -> usize| slides.iter().map(part).collect::<Vec<_>>();
    let padding: Vec<_> = slides.iter().map(|slide| slide.padding).collect();
    WindowOptions::default()
        .stride(&each(|s| s.stride))
        .dilation(&each(|s| s.dilation))
        .uneven_padding(&padding)
}

fn shape(first: usize, second: usize, slides: &[Slide], part: fn(Slide) -> usize) -> Vec<usize> {
    [first, second].into_iter().chain(slides.iter().copied().map(part)).collect()
}

/// Checks the result, both gradients and the transpose. The channels are those of one group.
fn check(
    [batch, groups, inputs, outputs]: [usize; 4],
    slides: &[Slide],
    dtype: DType,
    device: &Device,
) -> Result<()> {
    let mut rng = Rng::with_seed((batch + inputs) as u64);
    let [x, w, g] = [
        shape(batch, groups * inputs, slides, |s| s.size),
        shape(groups * outputs, inputs, slides, |s| s.taps),
        shape(batch, groups * outputs, slides, Slide::windows),
    ]
    .map(|shape| Pair::strided(&mut rng, &shape, dtype, device));
    // For each of the three, its sums and their scales.
    let [mut dx, mut dw, mut y] =
        [&x, &w, &g].map(|own| [0; 2].map(|_| ArrayD::zeros(own.values.shape())));
    let mut from = vec![0; x.values.ndim()];
    for (at, &above) in g.values.indexed_iter() {
        for tap in indices(&w.values.shape()[1..]) {
            (from[0], from[1]) = (at[0], at[1] / outputs * inputs + tap[0]);
            let mut places = slides.iter().enumerate().map(|(axis, slide)| {
                slide.element(at[axis + 2], tap[axis + 1]).map(|place| from[axis + 2] = place)
            });
            if places.all(|place| place.is_some()) {
                let filter = [&[at[1]], tap.slice()].concat();
                let (value, weight) = (x.values[&from[..]], w.values[&filter[..]]);
                for ([sums, scales], at, term) in [
                    (&mut y, at.slice(), value * weight),
                    (&mut dx, &from, above * weight),
                    (&mut dw, &filter, above * value),
                ] {
                    (sums[at], scales[at]) = (sums[at] + term, scales[at] + f64::abs(term));
                }
            }
        }
    }

    let (what, options) =
        (format!("{:?} with {:?}, {slides:?}", x.tensor, w.tensor), options(slides).groups(groups));
    let ((_, found), gradients) = value_and_grad_with(&(x.tensor, w.tensor.clone()), |(x, w)| {
        let y = x.conv(w, &options)?;
        Ok(((&y * &g.tensor).sum_all()?, y))
    })?;
    let left_over: Vec<_> =
        slides.iter().map(|slide| slide.room().unwrap() % slide.stride).collect();
    let transposed = g.tensor.conv_transpose(&w.tensor, &options.output_padding(&left_over))?;
    for (name, found, [sums, scales]) in [
        ("conv", found, &y),
        ("input", gradients.0, &dx),
        ("weight", gradients.1, &dw),
        ("transpose", transposed, &dx),
    ] {
        assert_scaled(&format!("{name} of {what}"), &found, sums, scales);
    }
    Ok(())
}

fn plain_and_depthwise(device: &Device) -> Result<()> {
    check([3, 1, 8, 12], &[Slide::same(6), Slide::same(7)], DType::F32, device)?;
    check(
        [2, 22, 1, 1],
        &[Slide { stride: 2, ..Slide::same(7) }, Slide::same(4)],
        DType::F32,
        device,
    )
}

/// On the CPU these take Winograd's method. Their sizes are odd, and their channels end within a panel.
fn wide_three_by_three(device: &Device) -> Result<()> {
    if device.info().api != Api::Cpu {
        return check([1, 1, 32, 48], &[Slide::same(5), Slide::same(4)], DType::F32, device);
    }
    let device = &isolated(device);
    let uneven = Slide { padding: (2, 0), ..Slide::same(13) };
    let (_, profile) = device.profile(|| {
        check([24, 1, 32, 32], &[Slide::same(7), Slide::same(6)], DType::F32, device)
    })?;
    assert!(
        profile.kernels.contains_key("conv_winograd")
            && profile.kernels.contains_key("conv_winograd_gradient"),
        "{profile}"
    );
    check(
        [1, 1, 32, 80],
        &[uneven, Slide { padding: (0, 0), ..Slide::same(11) }],
        DType::F32,
        device,
    )?;
    check([1, 1, 48, 32], &[Slide::same(11), Slide::same(12)], DType::BF16, device)
}

fn outliers_stay_in_their_windows(device: &Device) -> Result<()> {
    let side = 12;
    let options = WindowOptions::default().padding(&[1]);
    let ones = |shape: &[usize]| Tensor::ones(shape, DType::F32, device);
    let w = ones(&[32, 32, 3, 3])?;
    let mut masked = w.clone();
    masked.assign(&[0, 0, 2, 0], &ones(&[32, 32, 1, 3])?.zeros_like())?;
    let mut holed = w.clone();
    holed.assign(&[0, 0, 2, 0], &ones(&[32, 1, 1, 3])?.zeros_like())?;
    let mut pruned = w.clone();
    pruned.assign(&[0, 0, 2, 0], &ones(&[32, 5, 1, 3])?.zeros_like())?;
    // The weight, the odd value and how many channels have it; and the output above that value.
    for (weight, odd, channels, above) in [
        (&w, f32::INFINITY, 1, f32::INFINITY),
        (&w, f32::NAN, 1, f32::NAN),
        (&holed, 1e12, 1, 285.0),
        (&pruned, 1e12, 5, 273.0),
        (&masked, 1e12, 32, 192.0),
    ] {
        let mut x = ones(&[1, 32, side, side])?;
        x.assign(&[0, 0, 5, 5], &Tensor::full(&[1, channels, 1, 1], odd, device)?)?;
        let y = x.conv(weight, &options)?.at(&[0, 31])?.to_vec::<f32>()?;
        assert!(
            y[4 * side + 5] == above || (above.is_nan() && y[4 * side + 5].is_nan()),
            "{odd}: {y:?}"
        );
        let is_apart = |at: usize| (at / side).abs_diff(5) > 1 || (at % side).abs_diff(5) > 1;
        assert!((0..y.len()).filter(|&at| is_apart(at)).all(|at| y[at] <= 288.0), "{odd}: {y:?}");
    }
    Ok(())
}

/// Of the sum of a padded convolution's outputs.
fn weight_gradient(x: &Tensor, shape: &[usize], groups: usize) -> Result<Vec<f32>> {
    let options = WindowOptions::default().padding(&[1]).groups(groups);
    let w = Tensor::ones(shape, DType::F32, x.device())?;
    anygpu::value_and_grad(&w, |w| x.conv(w, &options)?.sum_all())?.1.to_vec()
}

fn a_taps_gradient_ignores_what_it_never_reads(device: &Device) -> Result<()> {
    let mut x = Tensor::ones(&[24, 32, 12, 12], DType::F32, device)?;
    x.assign(&[0; 4], &Tensor::full(&[24, 32, 1, 12], 1e9f32, device)?)?;
    assert_eq!(weight_gradient(&x, &[32, 32, 3, 3], 1)?[6..9], [2904.0, 3168.0, 2904.0]);
    Ok(())
}

fn a_long_depthwise_gradient_is_accurate(device: &Device) -> Result<()> {
    let x = Tensor::full(&[8, 3, 128, 128], 0.1f32, device)?.eval()?;
    let middle = f64::from(weight_gradient(&x, &[3, 1, 3, 3], 3)?[4]);
    assert!((middle / (8.0 * 128.0 * 128.0 * f64::from(0.1f32)) - 1.0).abs() < 1e-5, "{middle}");
    Ok(())
}

fn random_geometries(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(2);
    for turn in 0..if device.info().api == Api::Cpu { 300 } else { 3 } {
        let mut slide = || Slide {
            size: rng.usize(1..8),
            taps: rng.usize(1..4),
            stride: rng.usize(1..5),
            dilation: rng.usize(1..4),
            padding: (rng.usize(..4), rng.usize(..4)),
        };
        let slides: Vec<_> = std::iter::repeat_with(&mut slide)
            .filter(|slide| slide.room().is_some())
            .take(1 + turn % 3)
            .collect();
        check([0; 4].map(|_| rng.usize(1..4)), &slides, DType::F32, device)?;
    }
    Ok(())
}

fn other_dtypes(device: &Device) -> Result<()> {
    check([2, 1, 8, 8], &[Slide::same(5)], DType::F16, device)?;
    check([2, 5, 1, 1], &[Slide::same(5)], DType::BF16, device)?;
    if has_f64(device) {
        check([2, 2, 3, 2], &[Slide::same(5)], DType::F64, device)
    } else {
        Ok(())
    }
}

/// The tiles that hardware uses, with packs that are evenly spaced and with others.
fn every_staging(device: &Device) -> Result<()> {
    let device = &isolated(device);
    for staging in ["matmul_shared", "matmul_cooperative"] {
        let all = Configuration::all(device);
        let Some(configuration) = all.iter().find(|own| own.to_string().contains(staging)) else {
            continue;
        };
        configuration.force(device);
        check([4, 1, 8, 16], &[Slide::same(6), Slide::same(7)], configuration.dtype(), device)?;
        check([2, 2, 3, 5], &[Slide::same(5), Slide::same(3)], configuration.dtype(), device)?;
    }
    Ok(())
}

fn long_sums(device: &Device) -> Result<()> {
    check([67, 1, 4, 4], &[Slide::same(12), Slide::same(13)], DType::F32, device)?;
    check([1, 5, 1, 1], &[Slide::same(9001)], DType::F32, device)?;
    check([1, 1, 140, 270], &[Slide::same(2), Slide::same(2)], DType::F32, device)
}

fn nothing_is_unfolded(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let x = Tensor::ones(&[32, 16, 6, 7], DType::F32, device)?.eval()?;
    device.set_memory_limit(Some(8 * 4 * x.len() as u64))?;
    for (inputs, groups) in [(16, 1), (1, 16)] {
        let (w, options) = (
            Tensor::ones(&[16, inputs, 5, 5], DType::F32, device)?,
            WindowOptions::default().padding(&[2]).groups(groups),
        );
        assert_eq!(x.conv(&w, &options)?.at(&[31, 15, 2, 2])?.item::<f32>()?, 25.0 * inputs as f32);
    }
    Ok(())
}

fn pools(device: &Device) -> Result<()> {
    let slides = [
        Slide { stride: 2, ..Slide::same(9) },
        Slide { taps: 2, dilation: 2, padding: (0, 1), ..Slide::same(8) },
    ];
    let x = Pair::strided(&mut Rng::with_seed(3), &[2, 5, 9, 8], DType::F32, device);
    let pooled = |padding: f64, combine: fn(f64, f64) -> f64| {
        ArrayD::from_shape_fn(shape(2, 5, &slides, Slide::windows), |at| {
            let value = |(i, j)| {
                Some(
                    x.values[[
                        at[0],
                        at[1],
                        slides[0].element(at[2], i)?,
                        slides[1].element(at[3], j)?,
                    ]],
                )
            };
            indices((3, 2)).into_iter().filter_map(value).fold(padding, combine)
        })
    };
    assert_exact(
        "max_pool",
        &x.tensor.max_pool(&[3, 2], &options(&slides))?,
        &pooled(f64::NEG_INFINITY, f64::max),
    );
    let (sums, scales) = (pooled(0.0, |a, b| a + b) / 6.0, pooled(0.0, |a, b| a + b.abs()) / 6.0);
    assert_scaled("avg_pool", &x.tensor.avg_pool(&[3, 2], &options(&slides))?, &sums, &scales);
    let larger = ArrayD::from_shape_fn(vec![2, 5, 18, 24], |at| {
        x.values[[at[0], at[1], at[2] / 2, at[3] / 3]]
    });
    assert_exact("upsample_nearest", &x.tensor.upsample_nearest(&[2, 3])?, &larger);
    Ok(())
}

fn empty_and_refused(device: &Device) -> Result<()> {
    let (zeros, plain) = (
        |shape: &[usize]| Tensor::zeros(shape, DType::F32, device).unwrap(),
        WindowOptions::default,
    );
    let (x, w) = (zeros(&[1, 4, 5, 5]), zeros(&[6, 4, 3, 3]));
    assert_eq!(zeros(&[1, 32, 32, 3]).max_pool(&[2, 2], &plain())?.shape(), [1, 32, 16, 1]);
    assert_eq!(x.at(&[0])?.conv(&w, &plain())?.shape(), [6, 3, 3]);
    let ((_, y), gradient) = value_and_grad_with(&w, |w| {
        let y = zeros(&[0, 4, 5, 5]).conv(w, &plain())?;
        Ok((y.sum_all()?, y))
    })?;
    assert_eq!((y.shape(), gradient.to_vec::<f32>()?), (&[0, 6, 3, 3][..], vec![0.0; w.len()]));
    assert_refused(x.conv(&w, &plain().groups(2)), &["2 groups", "8 channels", "has 4"]);
    assert_refused(x.conv(&w, &plain().dilation(&[3])), &["span 7", "axis of 5"]);
    assert_refused(x.conv(&w, &plain().stride(&[0])), &["stride 0"]);
    assert_refused(x.conv(&w, &plain().padding(&[usize::MAX])), &["padding"]);
    assert_refused(x.conv(&w, &plain().stride(&[1, 1, 1])), &["[3, 3]", "[1, 1, 1]"]);
    assert_refused(x.max_pool(&[2, 2], &plain().padding(&[2])), &["more than half"]);
    assert_refused(
        zeros(&[1, 6, 2, 2]).conv_transpose(&w, &plain().output_padding(&[1])),
        &["output padding of 1"],
    );
    Ok(())
}
