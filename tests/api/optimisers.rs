//! Which parameters an optimiser changes, by how much, and what it refuses. The values are PyTorch's.

use anygpu::{
    DType, Device, Frozen, Parameters, Result, Tensor, bf16, nn,
    optim::{Adam, AdamW, ParameterGroup, Sgd, accumulate, clip_grad_norm, moving_average},
    value_and_grad, value_and_grad_mut,
};

use crate::assert_refused;

fn scalar(value: f32) -> Tensor {
    Tensor::from_vec(vec![value], &[], &Device::cpu()).unwrap()
}

#[track_caller]
fn assert_near(x: &Tensor, expected: f32) {
    let found = x.cast(DType::F32).item::<f32>().unwrap();
    assert!((found - expected).abs() < 1e-5, "{found}, not {expected}");
}

#[test]
fn only_a_parameter_with_a_path_to_the_loss_steps() -> Result<()> {
    let mut model = [1.0; 5].map(scalar);
    let mut adam = Adam::new(1e-3).weight_decay(1e-4);
    for _ in 0..3000 {
        let (_, gradients) = value_and_grad(&model, |[used, _, detached, times_zero, floored]| {
            Ok(used * detached.detach() + times_zero * 0.0 + floored.floor())
        })?;
        adam.step(&mut model, &gradients)?;
    }
    let [_, unused, detached, times_zero, floored] = model.map(|x| x.item::<f32>().unwrap());
    assert_eq!([unused, detached], [1.0; 2]);
    assert!(times_zero < 0.01 && floored < 0.01);
    Ok(())
}

#[test]
fn a_gradient_stays_absent() -> Result<()> {
    let model = [1.0; 2].map(scalar);
    let (_, mut gradients) = value_and_grad(&model, |[used, _]| Ok(used * 0.0))?;
    clip_grad_norm(&mut gradients, 1.0)?;
    let mut total = None;
    accumulate(&mut total, &gradients)?;
    accumulate(&mut total, &gradients)?;
    let [zero, absent] = total.unwrap().to_dtype(DType::F64)?.to_dtype(DType::F32)?;
    let kept = [
        -&absent / 2,
        scalar(3.0) * &absent,
        absent.zeros_like() + &absent,
        absent.clamp(-1, 1).eval()?.copy()?,
        absent.isnan().select(0, &absent),
    ];
    for x in kept {
        assert!(x.is_absent() && x.item::<f32>()? == 0.0);
    }
    let mut written = absent.copy()?;
    written.assign(&[], &scalar(1.0))?;
    for x in [&zero + &absent, &absent + 1, absent.maximum(1), written] {
        assert!(!x.is_absent());
    }
    Ok(())
}

#[test]
fn each_parameter_counts_its_own_steps() -> Result<()> {
    let (mut model, mut adam) = ([1.0; 2].map(scalar), Adam::new(0.01));
    for step in 0..100 {
        let (_, gradients) = value_and_grad(&model, |model| Ok(model[step.min(1)].clone()))?;
        adam.step(&mut model, &gradients)?;
    }
    assert_near(&model[0], 0.99);
    assert_near(&model[1], 0.01);
    let file = tempfile::NamedTempFile::new().unwrap();
    adam.save_checkpoint(&file, &model)?;
    let mut resumed = Adam::new(0.01);
    resumed.load_checkpoint(&file, &mut model)?;
    assert_eq!(resumed.steps(), 100);
    Ok(())
}

#[test]
fn a_parameter_is_unfrozen() -> Result<()> {
    let (mut frozen, mut adam) = ((scalar(0.0), Frozen(scalar(0.0))), Adam::new(0.01));
    for _ in 0..2000 {
        adam.step(&mut frozen, &(scalar(1.0), Frozen(scalar(1.0))))?;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    adam.save_checkpoint(&file, &frozen)?;
    let (mut loaded, mut resumed) = ((scalar(7.0), scalar(7.0)), Adam::new(0.01));
    resumed.load_checkpoint(&file, &mut loaded)?;
    for (mut adam, mut model) in [(adam, (frozen.0.clone(), frozen.1.0.clone())), (resumed, loaded)]
    {
        for _ in 0..20 {
            adam.step(&mut model, &(scalar(1.0), scalar(1.0)))?;
        }
        assert_near(&model.1, -0.2);
        adam.save_checkpoint(&file, &model)?;
        adam.load_checkpoint(&file, &mut frozen)?;
    }
    assert_refused(Sgd::new(0.1).load_checkpoint(&file, &mut frozen), &["exp_avg` is extra"]);
    frozen.save_parameters(&file)?;
    assert_refused(Adam::new(0.1).load_checkpoint(&file, &mut frozen), &["load_parameters"]);
    Ok(())
}

#[test]
fn one_optimiser_serves_one_model() -> Result<()> {
    let (mut adam, gradient) = (Adam::new(0.1), scalar(1.0));
    let (mut first, mut second) = (scalar(1.0), scalar(2.0));
    adam.step(&mut first, &gradient)?;
    adam.step(&mut second, &gradient)?;
    assert_refused(adam.step(&mut first, &gradient), &["two models", "an optimiser of its own"]);

    let (mut adam, mut model) = (Adam::new(0.1), scalar(1.0));
    for is_changed in [false, true, true, false] {
        adam.step(&mut model, &gradient)?;
        let copy = model.clone();
        if is_changed {
            model = model.clamp(0, 1);
        }
        adam.step(&mut model, &gradient)?;
        model = copy;
    }
    assert_near(&model, 0.6);

    // It has no state to mix.
    let mut sgd = Sgd::new(0.1);
    for _ in 0..2 {
        sgd.step(&mut first, &gradient)?;
        sgd.step(&mut second, &gradient)?;
    }
    Ok(())
}

#[test]
fn sixteen_bits_learn_from_small_updates() -> Result<()> {
    let one = scalar(1.0).cast(DType::BF16);
    let (mut x, mut sgd, file) =
        (one.clone(), Sgd::new(1e-3), tempfile::NamedTempFile::new().unwrap());
    let mut average = one.clone();
    for _ in 0..500 {
        sgd.step(&mut x, &one)?;
        moving_average(&mut average, &one.zeros_like(), 0.999)?;
        sgd.save_checkpoint(&file, &x)?;
        sgd = Sgd::new(1e-3);
        sgd.load_checkpoint(&file, &mut x)?;
    }
    assert_eq!(x.item::<bf16>()?.to_f32(), 0.5);
    assert_near(&average, 0.999f32.powi(500));
    let mut mask = scalar(f32::NEG_INFINITY);
    moving_average(&mut mask, &scalar(f32::NEG_INFINITY), 0.9)?;
    assert_eq!(mask.item::<f32>()?, f32::NEG_INFINITY);
    x = &one * 4;
    sgd.step(&mut x, &scalar(1000.0))?;
    assert_near(&x, 3.0);
    Ok(())
}

#[test]
fn groups_go_by_name() -> Result<()> {
    let names = ["a.bias", "a.weight", "ab.bias", "b.0.norm.weight"];
    let ones = std::collections::BTreeMap::from(names.map(|name| (name, scalar(1.0))));
    let changed = |pattern: &str| {
        let mut model = ones.clone();
        Sgd::new(1.0).group(ParameterGroup::named(pattern).frozen()).step(&mut model, &ones)?;
        Result::<_>::Ok(Vec::from_iter(model.values().map(|x| x.item::<f32>().unwrap())))
    };
    assert_eq!(changed("a")?, [1., 1., 0., 0.]);
    assert_eq!(changed("*.bias")?, [1., 0., 1., 0.]);
    assert_eq!(changed("b.*.norm")?, [0., 0., 0., 1.]);
    assert_refused(changed("a.bais"), &["`a.bais`", "a.bias"]);
    let own_rate = ParameterGroup::named("a").learning_rate(0.1);
    assert_refused(AdamW::new(0.0).group(own_rate).step(&mut ones.clone(), &ones), &["peak rate"]);
    Ok(())
}

#[test]
fn combining_needs_the_same_structure() {
    let (short, long) = (vec![scalar(1.0)], vec![scalar(1.0); 2]);
    assert_refused(
        short.zip_tensors(&long, |_, a, b| a.try_add(b)),
        &["`1` is missing in the first"],
    );
    assert_refused(long.zip_tensors(&short, |_, a, b| a.try_add(b)), &["`1` is [] in the first"]);
}

#[test]
fn a_function_may_change_only_untrained_tensors() -> Result<()> {
    let mut norm = nn::BatchNorm::new(1, &Device::cpu())?;
    let x = Tensor::from_slice(&[10f32, 30.], &[2, 1], &Device::cpu())?;
    let outcome = value_and_grad_mut(&mut norm, |norm| {
        norm.bias += 1;
        norm.forward_training(&x)?.sum_all()
    });
    assert_refused(outcome, &["optimisers.rs", "`bias`"]);
    assert_near(&norm.running_mean, 0.0);
    assert_refused(
        value_and_grad(&norm, |_| norm.forward(&x)?.sum_all()),
        &["none of its parameters"],
    );
    Ok(())
}
