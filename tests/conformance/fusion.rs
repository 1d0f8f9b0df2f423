//! What runs as one kernel, what is kept, and that none of it changes a value.

use anygpu::{DType, Device, Result, Tensor, ndarray::Zip};
use fastrand::Rng;

use crate::{
    isolated,
    reference::{Pair, assert_close, assert_scaled, download},
};

crate::cases! {
    Driver, Split: many_inputs;
    Driver: sums_of_products, scalars_of_both_widths;
    Kernel: random_expressions;
    Host, Split: views_of_pending_work;
    Host: results_are_kept, new_values_compile_nothing, work_is_not_repeated,
        reductions_take_in_chains;
    Host, Large: launches_are_batched;
}

pub fn launches<T>(device: &Device, work: impl FnOnce() -> Result<T>) -> u64 {
    let before = device.stats().launches;
    work().unwrap();
    device.stats().launches - before
}

/// One expression three ways: fused, evaluated after every step, and in f64.
struct Expression {
    fused: Pair,
    stepwise: Tensor,
}

/// Every step keeps values within a few units, and does not magnify errors much.
fn expression(rng: &mut Rng, leaves: &[Pair], depth: u32) -> Expression {
    if depth == 0 {
        let leaf = &leaves[rng.usize(..leaves.len())];
        return Expression {
            fused: leaf.broadcast(&[6, 6]),
            stepwise: leaf.tensor.broadcast_to(&[6, 6]).unwrap(),
        };
    }
    let (a, b) =
        (expression(rng, leaves, depth - 1), expression(rng, leaves, rng.clone().u32(..depth)));
    type Rule = (fn(&Tensor, &Tensor) -> Tensor, fn(f64, f64) -> f64);
    let rules: [Rule; 5] = [
        (|a, b| (a + b) * 0.5, |a, b| (a + b) * 0.5),
        (|a, b| (a * b).tanh(), |a, b| (a * b).tanh()),
        (|a, b| a.sin() - b.sigmoid(), |a, b| a.sin() - 1.0 / (1.0 + (-b).exp())),
        (|a, b| a.maximum(-b), |a, b| a.max(-b)),
        (|a, b| a / (b.abs() + 1.0), |a, b| a / (b.abs() + 1.0)),
    ];
    let (rule, reference) = rules[rng.usize(..rules.len())];
    let values =
        Zip::from(&a.fused.values).and(&b.fused.values).map_collect(|&a, &b| reference(a, b));
    let (fused, stepwise) = (
        Pair { tensor: rule(&a.fused.tensor, &b.fused.tensor), values },
        rule(&a.stepwise, &b.stepwise).eval().unwrap(),
    );
    if rng.u8(..4) == 0 {
        Expression { fused: fused.permute(&[1, 0]), stepwise: stepwise.t() }
    } else {
        Expression { fused, stepwise }
    }
}

fn random_expressions(device: &Device) -> Result<()> {
    let (device, mut rng) = (&isolated(device), Rng::with_seed(1));
    let leaves =
        [&[6, 6][..], &[6], &[6, 1]].map(|shape| Pair::random(&mut rng, shape, DType::F32, device));
    for _ in 0..4 {
        let Expression { fused, stepwise } = expression(&mut rng, &leaves, 3);
        let mut result = fused.tensor.clone();
        assert_eq!(launches(device, || result.contiguous()?.eval().map(|dense| result = dense)), 1);
        let scale = fused.values.mapv(|_| 2.0);
        assert_scaled("against f64", &result, &fused.values, &scale);
        assert_scaled("against stepwise", &result, &download(&stepwise)?, &scale);
    }
    Ok(())
}

/// The CPU computes a product and its sum in one loop, unless the product has another use.
fn sums_of_products(device: &Device) -> Result<()> {
    let values: Vec<f32> = (0..3000).map(|n| (n % 50 - 20) as f32).collect();
    let x = &Tensor::from_vec(values.clone(), &[3000], device)?;
    let square = x * x;
    let sum = (&square + &square) + (x * 3.0 + x * 4.0) + (x + x * -2.0);
    let expected: Vec<f32> = values.iter().map(|x| 2.0 * x * x + 6.0 * x).collect();
    assert_eq!(sum.to_vec::<f32>()?, expected);
    Ok(())
}

fn scalars_of_both_widths(device: &Device) -> Result<()> {
    let x = Tensor::from_vec(vec![1i32, -2], &[2], device)?;
    let y = (((x + 3).cast(DType::I64) + (5i64 << 32)).cast(DType::I32) * 7).cast(DType::I64);
    assert_eq!((y - (1i64 << 40)).to_vec::<i64>()?, [28 - (1 << 40), 7 - (1 << 40)]);
    Ok(())
}

fn views_of_pending_work(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(2);
    let (a, b) = (
        Pair::random(&mut rng, &[12, 50], DType::F32, device),
        Pair::random(&mut rng, &[50], DType::F32, device),
    );
    let sum = || Pair { tensor: &a.tensor + &b.tensor, values: &a.values + &b.values };
    for view in [
        sum().reshape(&[3, 4, 50]).slice(1, 1..3),
        sum().reshape(&[40, 15]),
        sum().permute(&[1, 0]).reshape(&[600]),
        sum().slice(0, 2..3).broadcast(&[4, 50]),
    ] {
        assert_close("a view", &-view.tensor, &-view.values);
    }
    Ok(())
}

fn many_inputs(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(3);
    let terms: Vec<_> = (0..40).map(|_| Pair::random(&mut rng, &[9], DType::I32, device)).collect();
    let sum = terms
        .into_iter()
        .reduce(|a, b| Pair { tensor: a.tensor + b.tensor, values: a.values + b.values })
        .unwrap();
    assert_close("sum", &sum.tensor, &sum.values);
    Ok(())
}

fn results_are_kept(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let x = Tensor::from_vec(vec![1f32; 1000], &[1000], device)?;
    let y = (&x * &x + &x).tanh() * 0.5 + &x;
    drop(x);
    assert_eq!(device.stats().launches, 0);
    assert_eq!(launches(device, || y.to_vec::<f32>().and(y.clone().to_vec::<f32>())), 1);
    assert_eq!(device.stats().live_bytes, 4000, "an evaluated tensor lets go of its inputs");
    Ok(())
}

fn new_values_compile_nothing(device: &Device) -> Result<()> {
    let device = &isolated(device);
    for (len, scalar) in [(8, 0.5), (1001, -3.0), (5, 1e9)] {
        assert_eq!(
            (Tensor::from_vec(vec![2f32; len], &[len], device)? * scalar).to_vec::<f32>()?,
            vec![2.0 * scalar as f32; len]
        );
    }
    assert!(device.stats().compiles <= 1);
    Ok(())
}

fn work_is_not_repeated(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let (row, matrix) = (
        Tensor::from_vec(vec![1f32; 8], &[8], device)?,
        Tensor::from_vec(vec![1f32; 8000], &[1000, 8], device)?,
    );
    let few = matrix.slice(0, ..8)?;
    assert_eq!(
        launches(device, || (&few + -&row).eval()),
        1,
        "a little is cheaper to repeat than to launch"
    );
    assert_eq!(
        launches(device, || (&matrix + -&row).eval()),
        2,
        "what broadcasting would repeat goes first"
    );
    let shared = -&row;
    assert_eq!(
        [0; 3].map(|_| launches(device, || (-&shared).eval())),
        [1, 1, 1],
        "the second use stores it, beside its own result"
    );
    assert_eq!(launches(device, || shared.eval()), 0);
    Ok(())
}

fn reductions_take_in_chains(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let x = Tensor::from_vec(vec![3f32; 100], &[4, 25], device)?;
    assert_eq!(
        launches(device, || (&x * &x - 1.0)
            .sum(&[1])?
            .to_vec::<f32>()
            .inspect(|sums| assert_eq!(*sums, [200.0; 4]))),
        1
    );
    Ok(())
}

fn launches_are_batched(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let x =
        (0..1000).try_fold(Tensor::from_vec(vec![0f32], &[1], device)?, |x, _| (x + 1.0).eval())?;
    assert_eq!((x.item::<f32>()?, device.stats().launches), (1000.0, 1000));
    assert!(device.stats().submissions <= 10, "{:?}", device.stats());
    Ok(())
}
