//! NumPy's everyday routines that are built from other operations.

use anygpu::{
    DType, Device, Indexing, Result, Tensor,
    ndarray::{Array1, ArrayD, ArrayView1, Axis},
    value_and_grad,
};
use fastrand::Rng;

use crate::{
    isolated,
    reference::{
        Pair, assert_close, assert_exact, assert_refused, assert_scaled, assert_within, vector,
    },
};

crate::cases! {
    Host: norms, running_products_and_differences, quantiles, histograms, interpolation, sets, products,
        rearranging, only_sizes_that_depend_on_values_wait;
}

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;
const EXACT: [f64; 2] = [0.0; 2];

fn floats(values: &[f64], device: &Device) -> Tensor {
    Pair::list(values.to_vec(), DType::F32, device).tensor
}

fn norms(device: &Device) -> Result<()> {
    let x = Pair::strided(&mut Rng::with_seed(1), &[5, 40], DType::F32, device);
    for order in [1.0, 2.0, 3.0, 0.5, -2.0] {
        let expected = x.values.abs().powf(order).sum_axis(Axis(1)).powf(1.0 / order);
        assert_close("vector_norm", &x.tensor.vector_norm(order, &[1])?, &expected);
    }
    assert_close("norm", &x.tensor.norm(&[0])?, &x.values.pow2().sum_axis(Axis(0)).sqrt());
    let few = floats(&[0.0, -3.0, 2.0], device);
    for (order, expected) in [(0.0, 2.0), (INFINITY, 3.0), (-INFINITY, 0.0), (-1.0, 0.0)] {
        assert_within(&few.vector_norm(order, &[0])?, &[expected], EXACT);
    }
    assert_within(&few.count_nonzero_all()?, &[2.0], EXACT);
    assert_within(&few.slice(0, ..0)?.vector_norm(INFINITY, &[0])?, &[0.0], EXACT);
    // Their squares are past f16's range.
    let large = Pair::list([3000.0, 4000.0], DType::F16, device);
    assert_within(&large.tensor.norm_all()?, &[5000.0], EXACT);
    for order in [2.0, 0.5, 3.0] {
        let (_, gradient) = value_and_grad(&few.zeros_like(), |x| x.vector_norm(order, &[0]))?;
        assert_within(&gradient, &[0.0; 3], EXACT);
    }
    assert_refused(few.vector_norm(NAN, &[0]), &["order is NaN"]);
    Ok(())
}

fn running_products_and_differences(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(2);
    for (shape, axis, dtype) in [
        (&[3, 37][..], 1, DType::F32),
        (&[8, 5], 0, DType::I32),
        (&[1], 0, DType::U8),
        (&[4, 0], 0, DType::F32),
    ] {
        let x = Pair::strided(&mut rng, shape, dtype, device);
        let mut expected = x.values.clone();
        expected.accumulate_axis_inplace(Axis(axis), |before, value| *value *= before);
        assert_close("cumprod", &x.tensor.cumprod(axis as isize)?, &expected);
    }
    let x = Pair::strided(&mut rng, &[6, 5], DType::I32, device);
    for order in 0..4 {
        assert_exact("diff", &x.tensor.diff(order, 0)?, &x.values.diff(order, Axis(0)));
    }
    assert_eq!(x.tensor.diff(usize::MAX, -1)?.shape(), [6, 0]);
    assert_eq!(vector(&[true, true, false], device).diff(1, 0)?.to_vec::<bool>()?, [false, true]);
    Ok(())
}

fn quantile(values: ArrayView1<'_, f64>, fraction: f64) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    let rank = fraction * (values.len() - 1) as f64;
    let (low, high) = (values[rank as usize], values[rank.ceil() as usize]);
    low + (high - low) * rank.fract()
}

fn quantiles(device: &Device) -> Result<()> {
    let x = Pair::strided(&mut Rng::with_seed(3), &[6, 4, 5], DType::F32, device);
    let fractions = [0.9, 0.0, 0.37, 1.0];
    let found = x.tensor.quantile(&fractions, &[0])?;
    for (found, fraction) in found.unstack(0)?.iter().zip(fractions) {
        assert_close(
            "quantile",
            found,
            &x.values.map_axis(Axis(0), |line| quantile(line, fraction)),
        );
    }
    let lines = x.permute(&[1, 0, 2]).reshape(&[4, 30]).values;
    let medians = lines.map_axis(Axis(1), |line| quantile(line, 0.5));
    assert_close("median", &x.tensor.median(&[-1, 0])?, &medians);
    assert_eq!(x.tensor.median_keepdims(&[1])?.shape(), [6, 1, 5]);
    let special = floats(&[1.0, NAN, INFINITY, INFINITY, -INFINITY, 1.0, -3e38, 3e38], device);
    let medians = special.reshape(&[4, 2])?.median(&[1])?;
    assert_within(&medians, &[NAN, INFINITY, -INFINITY, 0.0], EXACT);
    assert_within(&floats(&[1.0, 2.0, NAN], device).median_all()?, &[NAN], EXACT);
    assert_refused(special.quantile(&[90.0], &[0]), &["fraction 90", "0.9"]);
    assert_refused(special.slice(0, ..0)?.median_all(), &["median", "no elements"]);
    Ok(())
}

fn histograms(device: &Device) -> Result<()> {
    let x = Pair::random(&mut Rng::with_seed(4), &[30, 20], DType::F32, device);
    let count =
        |bin| x.values.iter().filter(|&&x| ((x + 1.5) * 4.0).floor() == f64::from(bin)).count();
    let expected: Array1<_> = (0..11).map(|bin| count(bin) as f64).collect();
    assert_exact("histogram", &x.tensor.histogram(11, -1.5..=1.25)?, &expected.into_dyn());
    let edges = floats(&[0.0, 0.1, 0.2, 0.3, NAN, INFINITY, -INFINITY, -1e-9], device);
    assert_within(&edges.histogram(3, 0.0..=0.3)?, &[1.0, 1.0, 2.0], EXACT);
    assert_within(&edges.slice(0, ..0)?.histogram(2, 0.0..=1.0)?, &[0.0; 2], EXACT);
    for (bins, range) in [(0, 0.0..=1.0), (2, 1.0..=1.0), (2, 0.0..=INFINITY), (2, NAN..=1.0)] {
        assert_refused(edges.histogram(bins, range), &["histogram", "finite ends"]);
    }
    assert!(edges.histogram(usize::MAX, 0.0..=1.0).is_err());
    Ok(())
}

fn interpolation(device: &Device) -> Result<()> {
    let at = |x: &[f64], xs: &[f64], ys: &[f64]| {
        floats(x, device).interp(&floats(xs, device), &floats(ys, device))
    };
    let x = [-INFINITY, 0.0, 0.5, 1.0, 2.0, 5.0, 9.0, NAN];
    let expected = [4.0, 4.0, 3.0, 10.0, 15.0, 30.0, 30.0, NAN];
    assert_within(&at(&x, &[0.0, 1.0, 1.0, 5.0], &[4.0, 2.0, 10.0, 30.0])?, &expected, [1e-6, 0.0]);
    let beside_a_gap = at(&[0.0, 0.5, 2.0], &[0.0, 1.0, 2.0], &[7.0, NAN, 8.0])?;
    assert_within(&beside_a_gap, &[7.0, NAN, 8.0], EXACT);
    assert_within(&at(&[0.0, 1.0, 2.0], &[1.0], &[6.0])?, &[6.0; 3], EXACT);
    assert_refused(at(&x, &[0.0, 1.0], &[1.0]), &["interp", "one length"]);
    assert_refused(at(&x, &[], &[]), &["at least 1"]);
    Ok(())
}

fn sets(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(5);
    for (shape, dtype) in
        [(&[7, 9][..], DType::I64), (&[5], DType::Bool), (&[], DType::U8), (&[0, 2], DType::I32)]
    {
        let x = Pair::strided(&mut rng, shape, dtype, device);
        let mut values: Vec<_> = x.values.iter().copied().collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        let unique = x.tensor.unique_all()?;
        assert_within(&x.tensor.unique()?, &values, EXACT);
        assert_within(&unique.values, &values, EXACT);
        let first = |value| x.values.iter().position(|x| x == value).unwrap() as f64;
        assert_within(&unique.indices, &Vec::from_iter(values.iter().map(first)), EXACT);
        let count = |value| x.values.iter().filter(|&x| x == value).count() as f64;
        assert_within(&unique.counts, &Vec::from_iter(values.iter().map(count)), EXACT);
        let index = |x| values.iter().position(|&value| value == x).unwrap() as f64;
        assert_exact("inverse", &unique.inverse_indices, &x.values.mapv(index));

        let others = Pair::random(&mut rng, &[2, 3], dtype, device);
        for (a, b) in [(&x, &others), (&others, &x)] {
            let expected = a.values.mapv(|value| f64::from(b.values.iter().any(|&x| x == value)));
            assert_exact("isin", &a.tensor.isin(&b.tensor)?, &expected);
        }
    }
    let special = floats(&[NAN, 0.0, INFINITY, NAN, -0.0], device);
    assert_within(&special.unique()?, &[0.0, INFINITY, NAN, NAN], EXACT);
    assert_eq!(special.isin(&special)?.to_vec::<bool>()?, [false, true, true, false, true]);
    Ok(())
}

fn products(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(6);
    for dtype in [DType::F32, DType::I32] {
        let [x, y] =
            [[2, 3, 4], [4, 4, 3]].map(|shape| Pair::strided(&mut rng, &shape, dtype, device));
        let (a, b) = (&x.values, &y.values);
        let check =
            |what, found: Tensor, shape: &[usize], term: &dyn Fn(&[usize], usize) -> f64, terms| {
                let sum = |part: fn(f64) -> f64| {
                    ArrayD::from_shape_fn(shape, |at| {
                        let at: Vec<_> = (0..shape.len()).map(|axis| at[axis]).collect();
                        (0..terms).map(|k| part(term(&at, k))).sum()
                    })
                };
                assert_eq!(found.dtype(), dtype);
                assert_scaled(what, &found, &sum(|term| term), &sum(f64::abs));
            };
        let dot = |at: &[usize], k| a[[at[0], at[1], k]] * b[[at[2], k, at[3]]];
        check("dot", x.tensor.dot(&y.tensor)?, &[2, 3, 4, 3], &dot, 4);
        let both = |at: &[usize], k: usize| a[[at[0], k % 3, k / 3]] * b[[k / 3, at[1], k % 3]];
        check("tensordot", x.tensor.tensordot(&y.tensor, &[-1, 1], &[0, 2])?, &[2, 4], &both, 12);

        let matrix = y.tensor.at(&[0])?.t();
        let columns = |at: &[usize], k| a[[at[0], k, at[1]]] * b[[0, at[1], k]];
        check("vecdot", x.tensor.vecdot(&matrix, -2)?, &[2, 4], &columns, 3);
        let cross = |at: &[usize], k: usize| {
            let (i, j) = ((at[1] + 1 + k) % 3, (at[1] + 2 - k) % 3);
            [1.0, -1.0][k] * a[[at[0], i, at[2]]] * b[[0, at[2], j]]
        };
        check("cross", x.tensor.cross(&matrix, -2)?, &[2, 3, 4], &cross, 2);
        let outer = |at: &[usize], _| a[[0, 0, at[0]]] * b[[0, at[1] % 4, at[1] / 4]];
        check("outer", x.tensor.at(&[0, 0])?.outer(&matrix)?, &[4, 12], &outer, 1);
        let scaled = |at: &[usize], _| a[[0, 0, 0]] * b[[0, at[1], at[0]]];
        check("dot", x.tensor.at(&[0, 0, 0])?.dot(&matrix)?, &[3, 4], &scaled, 1);
        check("trace", x.tensor.trace(1)?.cast(dtype), &[2], &|at, k| a[[at[0], k, k + 1]], 3);

        assert_refused(x.tensor.dot(&x.tensor), &["dot", "[2, 3, 4]", "axes [2]", "axes [1]"]);
        assert_refused(x.tensor.vecdot(&matrix.slice(1, ..1)?, -1), &["vecdot", "one size"]);
        assert_refused(x.tensor.cross(&matrix, -1), &["cross", "size 4"]);
    }
    Ok(())
}

fn rearranging(device: &Device) -> Result<()> {
    let x = Pair::random(&mut Rng::with_seed(7), &[2, 3, 4, 5], DType::I32, device);
    let moved = x.tensor.moveaxis(&[0, -1], &[2, 0])?;
    assert_exact("moveaxis", &moved, &x.permute(&[3, 1, 0, 2]).values);
    assert_refused(x.tensor.moveaxis(&[0, 1], &[2]), &["as many"]);
    assert_refused(x.tensor.moveaxis(&[0, 1], &[2, 2]), &["twice"]);
    assert!(x.tensor.slice(1, ..0)?.unstack(1)?.is_empty());

    let repeat = |counts: &[i64]| x.tensor.repeat_interleave(&vector(counts, device), 2);
    assert_exact("repeat", &repeat(&[0, 3, 0, 2])?, &x.values.select(Axis(2), &[1, 1, 1, 3, 3]));
    assert_eq!(repeat(&[0; 4])?.shape(), [2, 3, 0, 5]);
    assert_refused(repeat(&[1, -1, 1, 1]), &["from -1 to 1"]);
    assert_refused(repeat(&[i64::MAX, i64::MAX, 1, 2]), &["use 0 to"]);
    assert_refused(repeat(&[1]), &["as long as axis 2"]);

    let axes = [vector(&[1, 2, 3], device), vector(&[8, 9], device), vector(&[5], device)];
    let grid = Tensor::meshgrid(&axes, Indexing::Xy)?;
    assert_eq!(
        (grid[2].shape(), grid[0].to_vec::<i32>()?),
        (&[2, 3, 1][..], vec![1, 2, 3, 1, 2, 3])
    );
    let grid = Tensor::meshgrid(&axes, Indexing::Ij)?;
    assert_eq!(
        (grid[2].shape(), grid[0].to_vec::<i32>()?),
        (&[3, 2, 1][..], vec![1, 1, 2, 2, 3, 3])
    );
    assert_refused(Tensor::meshgrid(&[&x.tensor], Indexing::Ij), &["vectors"]);
    let both = Tensor::broadcast_arrays(&[&axes[1], &axes[0].expand_dims(1)?])?;
    assert_eq!(
        [both[0].to_vec::<i32>()?, both[1].to_vec()?],
        [[8, 9, 8, 9, 8, 9], [1, 1, 2, 2, 3, 3]]
    );
    Ok(())
}

fn only_sizes_that_depend_on_values_wait(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let x = floats(&[1.0, 2.0, 4.0], device);
    let work = || -> Result<_> {
        let all = [
            x.median_all()?,
            x.histogram(3, 0.0..=5.0)?,
            x.interp(&x, &x)?,
            x.isin(&x)?,
            x.cumprod(0)?,
        ];
        all.iter().try_for_each(|result| result.eval().map(drop))
    };
    work()?;
    let before = device.stats().waits;
    work()?;
    assert_eq!(device.stats().waits, before);
    Ok(())
}
