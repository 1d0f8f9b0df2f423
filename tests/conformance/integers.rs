//! Division and bits, against Rust's own arithmetic in 128 bits.

use anygpu::{Device, Element, Result, Tensor};
use fastrand::Rng;

use crate::reference::vector;

crate::cases! {
    Driver: every_integer_dtype;
    Kernel: bools;
}

fn floor_divide(a: i128, b: i128) -> i128 {
    (a * b.signum()).checked_div_euclid(b.abs()).unwrap_or(0)
}

type Rule = (&'static str, fn(&Tensor, &Tensor) -> Tensor, fn(i128, i128) -> i128);

const RULES: [Rule; 5] = [
    ("floor_divide", |a, b| a.floor_divide(b), floor_divide),
    (
        "remainder",
        |a, b| a.remainder(b),
        |a, b| if b == 0 { 0 } else { a - b * floor_divide(a, b) },
    ),
    (
        "bits",
        |a, b| (a & b) * 3 + (a | b) * 5 + (a ^ !b),
        |a, b| (a & b) * 3 + (a | b) * 5 + (a ^ !b),
    ),
    ("left_shift", |a, b| a << b, |a, b| if (0..64).contains(&b) { a << b } else { 0 }),
    ("right_shift", |a, b| a >> b, |a, b| a >> if (0..64).contains(&b) { b } else { 64 }),
];

/// Every pair of some values: the edges, small counts, and random ones of every length.
fn check<T: Element + Into<i128>>(wrap: fn(i128) -> T, device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(1);
    let edges = [7, 8, 31, 32, 63]
        .into_iter()
        .flat_map(|bits| [bits.into(), 1i128 << bits, (1 << bits) - 1, 1 - (1 << bits)]);
    let random = (0..64).map(|bits| i128::from(rng.i64(..) >> bits));
    let values: Vec<T> = (-3..4).chain([33, 64]).chain(edges).chain(random).map(wrap).collect();
    let b = vector(&values, device);
    for (name, rule, reference) in RULES {
        let pairs = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)));
        for (found, (a, b)) in rule(&b.expand_dims(1)?, &b).to_vec::<T>()?.into_iter().zip(pairs) {
            assert_eq!(
                found,
                wrap(reference(a.into(), b.into())),
                "{name} of {a} and {b}, in {}",
                T::DTYPE
            );
        }
    }
    Ok(())
}

fn every_integer_dtype(device: &Device) -> Result<()> {
    check(|x| x as i32, device)?;
    check(|x| x as u32, device)?;
    check(|x| x as i64, device)?;
    check(|x| x as u8, device)
}

fn bools(device: &Device) -> Result<()> {
    let (a, b) =
        (vector(&[false, false, true, true], device), vector(&[false, true, false, true], device));
    let all = Tensor::stack(&[&a & &b, &a | &b, &a ^ &b, !&a], 0)?.cast(anygpu::DType::U8);
    assert_eq!(all.to_vec::<u8>()?, [0, 0, 0, 1, 0, 1, 1, 1, 0, 1, 1, 0, 1, 1, 0, 0]);
    Ok(())
}
