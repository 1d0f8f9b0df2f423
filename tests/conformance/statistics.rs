//! Spreads, `einsum`, and tensors that are drawn at random.

use std::collections::BTreeMap;

use anygpu::{
    DType, Device, Result, Tensor,
    ndarray::{ArrayD, Axis, Dimension},
};
use fastrand::Rng;

use crate::{
    isolated,
    reference::{Pair, assert_close, assert_exact, assert_refused, vector},
};

crate::cases! {
    Host, Split: spreads;
    Host: special_values, einsum, einsum_takes_the_small_products_first, random_integers, draws;
}

fn spreads(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(1);
    for (dtype, axis, centre) in [(DType::F32, 0, 1000.0), (DType::F16, 1, 3.0)] {
        let x = Pair::new(
            Pair::random(&mut rng, &[60, 45], dtype, device).values + centre,
            dtype,
            device,
        );
        let (signed, values) = (&[axis as isize], &x.values);
        assert_close("var", &x.tensor.var(signed, 1)?, &values.var_axis(Axis(axis), 1.0));
        assert_close("std", &x.tensor.std(signed, 0)?, &values.std_axis(Axis(axis), 0.0));
        assert_close(
            "logsumexp",
            &x.tensor.logsumexp(signed)?,
            &((values - centre).exp().sum_axis(Axis(axis)).ln() + centre),
        );
    }
    let x = Pair::random(&mut rng, &[50, 20], DType::F32, device);
    assert_close("prod", &x.tensor.prod(&[1])?, &x.values.product_axis(Axis(1)));
    Ok(())
}

fn special_values(device: &Device) -> Result<()> {
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    let rows = vector(&[-inf, -inf, inf, 1., nan, 1.], device).reshape(&[3, 2])?;
    assert_eq!(format!("{:?}", rows.logsumexp(&[1])?.to_vec::<f32>()?), "[-inf, inf, NaN]");
    let empty = rows.slice(0, ..0)?;
    assert_eq!(
        (empty.logsumexp_all()?.item::<f32>()?, empty.var_all(0)?.isnan().item::<bool>()?),
        (-inf, true)
    );
    let [a, b] = [[inf, inf, 5., nan, 100., 100.], [inf, -inf, inf, nan, 101., 102.]]
        .map(|values| vector(&values, device));
    assert_eq!(
        a.isclose(&b, 0.01, 0.0)?.to_vec::<bool>()?,
        [true, false, false, false, true, false]
    );
    assert!(a.slice(0, 4..)?.allclose(100.5, 0.0, 0.6)? && !a.allclose(&a, 1.0, 1.0)?);
    let line = Tensor::linspace(-1.0, 0.3, 14, DType::F32, device)?;
    assert_close(
        "linspace",
        &line,
        &ArrayD::from_shape_fn(&[14][..], |at| 0.1 * at[0] as f64 - 1.0),
    );
    Ok(())
}

/// Adds up one term for each value of all the labels.
fn by_loops(
    inputs: &[&str],
    output: &str,
    operands: &[Pair],
    sizes: &BTreeMap<char, usize>,
) -> ArrayD<f64> {
    let labels: Vec<char> =
        sizes.keys().copied().filter(|&label| inputs.concat().contains(label)).collect();
    let mut result = ArrayD::zeros(output.chars().map(|label| sizes[&label]).collect::<Vec<_>>());
    for at in anygpu::ndarray::indices(labels.iter().map(|label| sizes[label]).collect::<Vec<_>>())
    {
        let index = |text: &str| {
            text.chars()
                .map(|label| at.slice()[labels.binary_search(&label).unwrap()])
                .collect::<Vec<_>>()
        };
        result[&index(output)[..]] += inputs
            .iter()
            .zip(operands)
            .map(|(text, x)| x.values[&index(text)[..]])
            .product::<f64>();
    }
    result
}

fn einsum(device: &Device) -> Result<()> {
    let (mut rng, sizes) = (
        Rng::with_seed(2),
        BTreeMap::from([('a', 2), ('b', 3), ('i', 4), ('j', 5), ('k', 6), ('z', 0)]),
    );
    // The subscripts, and the same spelt out.
    for (subscripts, inputs, output) in [
        ("ij,jk", "ij,jk", "ik"),
        ("ji", "ji", "ij"),
        ("iji -> j", "iji", "j"),
        ("i,j->ji", "i,j", "ji"),
        ("ij,ij->", "ij,ij", ""),
        ("...ij,...kj->k...i", "abij,bkj", "kabi"),
        ("ai,ij,jk,kb,->ba", "ai,ij,jk,kb,", "ba"),
        ("iz,zj", "iz,zj", "ij"),
    ] {
        let inputs: Vec<_> = inputs.split(',').collect();
        let shape = |text: &str| text.chars().map(|label| sizes[&label]).collect::<Vec<_>>();
        let operands: Vec<_> = inputs
            .iter()
            .map(|text| Pair::random(&mut rng, &shape(text), DType::I32, device))
            .collect();
        let found =
            Tensor::einsum(subscripts, &operands.iter().map(|x| &x.tensor).collect::<Vec<_>>())?;
        assert_exact(subscripts, &found, &by_loops(&inputs, output, &operands, &sizes));
    }
    let [row, matrix] =
        [[1, 2], [3, 2]].map(|shape| Tensor::ones(&shape, DType::F32, device).unwrap());
    assert_eq!(Tensor::einsum("ij,ij->i", &[&row, &matrix])?.to_vec::<f32>()?, [2.; 3]);
    for (subscripts, part) in [
        ("ij", "1 tensors"),
        ("ij,jk", "size 3"),
        ("i,jk", "[1, 2]"),
        ("ij,kj->x", "`x`"),
        ("i2,kj", "`2`"),
        ("...j,kj->k", "`...`"),
    ] {
        assert_refused(Tensor::einsum(subscripts, &[&row, &matrix]), &["einsum", part]);
    }
    Ok(())
}

fn einsum_takes_the_small_products_first(device: &Device) -> Result<()> {
    let device = &isolated(device);
    // The first two alone would make 400 MB.
    device.set_memory_limit(Some(8 << 20))?;
    let tall = Tensor::ones(&[10_000, 2], DType::F32, device)?.eval()?;
    assert_eq!(
        Tensor::einsum("ia,ja,jb->ib", &[&tall; 3])?.at(&[-1])?.to_vec::<f32>()?,
        [20_000.; 2]
    );
    Ok(())
}

/// Within five standard deviations.
fn assert_frequencies(drawn: &[i64], chances: &[f64]) {
    for (value, chance) in (0..).zip(chances) {
        let (count, expected) =
            (drawn.iter().filter(|&&x| x == value).count() as f64, chance * drawn.len() as f64);
        assert!(
            (count - expected).abs() <= 5.0 * expected.sqrt(),
            "{value} came {count} times, not {expected}"
        );
    }
}

fn random_integers(device: &Device) -> Result<()> {
    let draw = |range, device| Tensor::randint(range, &[6000], 7, device)?.to_vec::<i64>();
    let cpu = &Device::cpu();
    assert_frequencies(
        &draw(-2..1, device)?.iter().map(|x| x + 2).collect::<Vec<_>>(),
        &[1. / 3., 1. / 3., 1. / 3., 0.],
    );
    let wide = draw(i64::MIN..1 << 62, device)?;
    assert_frequencies(
        &wide.iter().map(|x| (x >> 62) + 2).collect::<Vec<_>>(),
        &[1. / 3., 1. / 3., 1. / 3., 0.],
    );
    assert!(wide == draw(i64::MIN..1 << 62, cpu)?);
    let number = |seed| {
        Ok(Tensor::permutation(3, seed, device)?
            .to_vec::<i64>()?
            .iter()
            .fold(0, |number, digit| 3 * number + digit))
    };
    let chances: Vec<_> =
        (0..27).map(|number| f64::from([5, 7, 11, 15, 19, 21].contains(&number)) / 6.0).collect();
    assert_frequencies(&(0..600).map(number).collect::<Result<Vec<_>>>()?, &chances);
    Ok(())
}

fn draws(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let rows =
        vector(&[0f32, 1., 0., 3., 0., 1e-9, 1e-9, 2e-9, 0., 0.], device).reshape(&[2, 5])?;
    let drawn = rows.choice(4000, 1)?.to_vec::<i64>()?;
    assert_frequencies(&drawn[..4000], &[0., 0.25, 0., 0.75, 0., 0.]);
    assert_frequencies(&drawn[4000..], &[0.25, 0.25, 0.5, 0., 0., 0.]);
    for bad in [[0., 0.], [-1., 2.], [f32::NAN, 1.], [f32::INFINITY, 1.]] {
        assert_refused(
            vector(&bad, device).choice(1, 1)?.item::<i64>(),
            &["choice", "probabilities"],
        );
    }
    Ok(())
}
