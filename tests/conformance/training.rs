//! Layers and optimisers: PyTorch's values, steady loops, and checkpoints.

use anygpu::{
    DType, Device, Frozen, Parameters, Result, Tensor, WindowOptions,
    nn::{self, BatchNorm, Conv, Embedding, LayerNorm, Linear, RmsNorm},
    optim::{Adam, AdamW, Sgd, clip_grad_norm},
    value_and_grad, value_and_grad_mut,
};

use crate::{
    isolated,
    reference::{assert_refused, assert_within, download, vector},
};

crate::cases! {
    Kernel, Split: adam_is_one_launch;
    Host: optimisers_match_pytorch, batch_norm_matches_pytorch, a_loop_settles_and_resumes,
        a_loop_by_hand_settles, loading_names_every_misfit, batch_norm_at_extremes,
        dropout_has_its_own_numbers, a_bad_batch_changes_nothing;
}

#[track_caller]
fn assert_near(found: &Tensor, expected: &[f64]) {
    assert_within(found, expected, [1e-5, 1e-6]);
}

/// Five clipped steps on `sum(x^4)`, of which the last two have half the learning rate.
fn optimisers_match_pytorch(device: &Device) -> Result<()> {
    macro_rules! check {
        ($optimizer:expr, $expected:expr) => {{
            let (mut optimizer, mut model) =
                ($optimizer, (vector(&[1f32, -0.5, 2.], device), Frozen(vector(&[7f32], device))));
            for step in 0..5 {
                let (_, mut gradients) =
                    value_and_grad(&model, |(x, _)| x.pow(2).pow(2).sum_all())?;
                clip_grad_norm(&mut gradients, 20.0)?;
                optimizer.set_learning_rate(if step < 3 { 0.02 } else { 0.01 });
                optimizer.step(&mut model, &gradients)?;
            }
            assert_near(&model.0, &$expected);
            assert_near(&model.1, &[7.]);
        }};
    }
    check!(Sgd::new(0.0), [0.7834558, -0.46662343, 1.0070201]);
    check!(Sgd::new(0.0).momentum(0.9).weight_decay(0.1), [0.51445067, -0.41800156, -0.36146498]);
    check!(Sgd::new(0.0).momentum(0.5).nesterov(), [0.6663126, -0.44390586, 0.6535144]);
    check!(Adam::new(0.0), [0.9201784, -0.42069682, 1.9199977]);
    check!(
        Adam::new(0.0).betas(0.5, 0.8).epsilon(0.1).weight_decay(2.0),
        [0.9222684, -0.42683735, 1.9203593]
    );
    check!(AdamW::new(0.0), [0.9194037, -0.4203222, 1.9184232]);
    assert_refused(Adam::new(-1.0).step(&mut (), &()), &["-1"]);
    Ok(())
}

fn batch_norm_matches_pytorch(device: &Device) -> Result<()> {
    let x = vector(&[1f32, 2., -3., 0., 7., 4., 1., 9.], device).reshape(&[2, 2, 2])?;
    let mut norm = BatchNorm::new(2, device)?;
    assert_near(
        &norm.forward_training(&x)?,
        &[
            -1.0910884,
            -0.654653,
            -1.0705285,
            -0.39440522,
            1.5275239,
            0.21821773,
            -0.1690308,
            1.6339645,
        ],
    );
    assert_near(&norm.running_var, &[1.6, 3.525]);
    assert_near(
        &norm.forward(&x)?,
        &[0.5138686, 1.3044355, -1.6910776, -0.093209, 5.2572703, 2.8855696, 0.43941388, 4.700397],
    );
    assert_eq!(norm.num_batches_tracked.item::<i64>()?, 1);
    assert_refused(norm.forward_training(&x.slice(0, ..1)?.slice(2, ..1)?), &["two values"]);
    assert_refused(norm.forward(&x.flatten()?), &["[8]", "[2]"]);
    Ok(())
}

fn adam_is_one_launch(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let start = Tensor::arange(1..601, DType::F32, device)?.eval()?;
    let (mut model, mut adam) = ([start.clone(), start.cast(DType::BF16).eval()?], Adam::new(0.5));
    let gradients = model.clone();
    adam.step(&mut model, &gradients)?;
    let before = device.stats().launches;
    adam.step(&mut model, &gradients)?;
    let launches = device.stats().launches - before;
    assert!(launches == 2 || device.info().limits.max_bindings == 4, "{launches}");
    // With a steady gradient, each step is the learning rate.
    assert_within(&model[0], &Vec::from_iter((0..600).map(f64::from)), [1e-5, 1e-5]);
    assert_near(&model[1].slice(0, 1..4)?.cast(DType::F32), &[1., 2., 3.]);
    Ok(())
}

#[derive(Clone)]
struct Net {
    table: Embedding,
    conv: Conv,
    norm: BatchNorm,
    rows: (LayerNorm, RmsNorm),
    head: Linear,
    dropout: f64,
}

anygpu::parameters!(Net { table, conv, norm, rows, head; dropout });

impl Net {
    fn new(seed: u64, device: &Device) -> Result<Self> {
        Ok(Self {
            table: Embedding::new(3, 4, seed, device)?,
            conv: Conv::new(4, 8, &[3], WindowOptions::default().padding(&[1]), seed + 1, device)?,
            norm: BatchNorm::new(8, device)?,
            rows: (LayerNorm::new(16, device)?, RmsNorm::new(16, device)?),
            head: Linear::new(16, 3, seed + 2, device)?,
            dropout: 0.1,
        })
    }

    /// Learns to tell the first of four tokens.
    fn learn(&mut self, adam: &mut AdamW) -> Result<Tensor> {
        let (seed, device) = (adam.steps(), &self.head.weight.device().clone());
        let tokens = Tensor::randint(0..3, &[16, 4], seed, &Device::cpu())?.to(device)?;
        let (loss, gradients) = value_and_grad_mut(self, |net| {
            let x =
                net.norm.forward_training(&net.conv.forward(&net.table.forward(&tokens)?.t())?)?;
            let x = x.relu().max_pool(&[2], &WindowOptions::default())?.flatten_axes(1, 2)?;
            let x = nn::dropout(&net.rows.1.forward(&net.rows.0.forward(&x)?)?, net.dropout, seed)?;
            net.head.forward(&x)?.cross_entropy(&tokens.index_axis(1, 0)?)
        })?;
        adam.step(self, &gradients).map(|()| loss)
    }
}

fn a_loop_settles_and_resumes(device: &Device) -> Result<()> {
    let (device, folder) = (&isolated(device), tempfile::tempdir().unwrap());
    let (mut net, mut adam, path) =
        (Net::new(0, device)?, AdamW::new(0.03), folder.path().join("net.safetensors"));
    let train = |net: &mut Net, adam: &mut AdamW, steps: usize| {
        (0..steps).try_for_each(|_| net.learn(adam).map(drop))
    };
    train(&mut net, &mut adam, 3)?;
    let early = device.stats();
    train(&mut net, &mut adam, 17)?;
    let late = device.stats();
    assert_eq!(
        (late.compiles, late.allocations, late.waits, late.live_bytes),
        (early.compiles, early.allocations, early.waits, early.live_bytes)
    );

    adam.save_checkpoint(&path, &net)?;
    let (mut resumed, mut fresh) = (Net::new(9, device)?, AdamW::new(0.03));
    fresh.load_checkpoint(&path, &mut resumed)?;
    train(&mut net, &mut adam, 3)?;
    train(&mut resumed, &mut fresh, 3)?;
    for ((name, own), other) in net.named_tensors().iter().zip(resumed.named_tensors().values()) {
        assert_eq!(
            own.flatten()?.view(DType::U8)?.to_vec::<u8>()?,
            other.flatten()?.view(DType::U8)?.to_vec::<u8>()?,
            "{name}"
        );
    }
    assert!(net.learn(&mut adam)?.item::<f32>()? < 0.4);
    let names = anygpu::load(&path, device)?;
    assert!(
        [
            "norm.running_var",
            "rows.1.weight",
            "state.conv.bias.exp_avg_sq",
            "state.head.weight.step"
        ]
        .iter()
        .all(|name| names.contains_key(*name))
    );
    assert!(!names.contains_key("state.norm.running_var.exp_avg"));
    Ok(())
}

/// Nothing here evaluates, so only the bound on pending work cuts it.
fn a_loop_by_hand_settles(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let (target, mut x) = (vector(&[1f32, -2., 3.], device), vector(&[0f32; 3], device));
    let (mut first, mut second) = (x.zeros_like(), x.zeros_like());
    for _ in 0..300 {
        let gradient = (&x - &target) * 2;
        first = first * 0.9 + &gradient * 0.1;
        second = second * 0.99 + &gradient * &gradient * 0.01;
        x -= &first * 0.05 / (second.sqrt() + 1e-8);
    }
    assert!(device.stats().compiles <= 12, "{:?}", device.stats());
    assert_within(&x, &[1., -2., 3.], [0.0, 1e-2]);
    Ok(())
}

fn loading_names_every_misfit(device: &Device) -> Result<()> {
    let (folder, layer) =
        (tempfile::tempdir().unwrap(), |inputs| Linear::new(inputs, 2, inputs as u64, device));
    let path = folder.path().join("layers.safetensors");
    let saved = vec![layer(3)?, layer(4)?.without_bias()];
    saved.to_dtype(DType::F16)?.to_device(&Device::cpu())?.save_parameters(&path)?;
    let mut other = vec![layer(5)?.without_bias(), layer(4)?];
    assert_refused(
        other.load_parameters(&path),
        &[
            "layers.safetensors",
            "`0.weight` has shape [2, 3], not [2, 5]",
            "`1.bias` is missing",
            "`0.bias` is extra",
        ],
    );
    let mut same = saved.map_tensors(|_, x| Ok(x.zeros_like()))?;
    same.load_parameters(&path)?;
    assert_within(&same[1].weight, &Vec::from_iter(download(&saved[1].weight)?), [1e-3, 0.0]);
    Ok(())
}

fn batch_norm_at_extremes(device: &Device) -> Result<()> {
    let flat = Tensor::from_vec(vec![12345.678f32; 100], &[1, 1, 10, 10], device)?;
    assert_near(&BatchNorm::new(1, device)?.forward_training(&flat)?, &[0.0; 100]);
    assert_eq!(flat.var_all(0)?.item::<f32>()?, 0.0);

    let mut norm =
        BatchNorm { momentum: 1.0, ..BatchNorm::new(1, device)? }.to_dtype(DType::F16)?;
    let x = vector(&[-300f32, 0., 300.], device).reshape(&[3, 1])?.cast(DType::F16);
    norm.forward_training(&x)?;
    let file = tempfile::NamedTempFile::new().unwrap();
    norm.save_parameters(&file)?;
    norm = BatchNorm::new(1, device)?.to_dtype(DType::F16)?;
    norm.load_parameters(&file)?;
    assert_near(&norm.running_var, &[90000.0]);
    assert_near(&norm.forward(&x)?, &[-1., 0., 1.]);
    Ok(())
}

fn dropout_has_its_own_numbers(device: &Device) -> Result<()> {
    let kept = nn::dropout(&Tensor::normal(&[40_000], 7, device)?, 0.5, 7)?;
    assert_within(&kept.var_all(0)?, &[2.0], [0.05, 0.0]);
    Ok(())
}

/// Training ends as if that batch, and any step that gave the error, had never been.
fn a_bad_batch_changes_nothing(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let fresh = || {
        Ok::<_, anygpu::Error>((
            (Embedding::new(3, 2, 0, device)?, BatchNorm::new(2, device)?),
            Adam::new(0.1),
        ))
    };
    // A sum's bounds are not known, so the device checks each of these.
    let batch = |first: i32| vector(&[first, 0, 1, 1], device).reshape(&[2, 2])?.sum(&[1]);
    let loss = |(table, norm): &mut (Embedding, BatchNorm), tokens: &Tensor| {
        norm.forward_training(&table.forward(tokens)?)?.cross_entropy(&vector(&[0, 1], device))
    };
    let learn = |model: &mut (Embedding, BatchNorm), adam: &mut Adam, first: i32| {
        let mut trial = model.clone();
        let (_, mut gradients) =
            value_and_grad_mut(&mut trial, |model| loss(model, &batch(first)?))?;
        clip_grad_norm(&mut gradients, 1.0)?;
        adam.step(&mut trial, &gradients).map(|()| *model = trial)
    };

    let ((mut model, mut adam), (mut clean, mut clean_adam)) = (fresh()?, fresh()?);
    learn(&mut model, &mut adam, 0)?;
    let waits = device.stats().waits;
    let mut errors = Vec::from_iter(learn(&mut model, &mut adam, 9).err());
    let mut good_steps = 1;
    while errors.is_empty() || good_steps < 4 {
        // A host that runs far ahead of a busy device would have to wait for it.
        if good_steps > 4 {
            std::thread::sleep(std::time::Duration::from_millis(10 * good_steps));
        }
        match learn(&mut model, &mut adam, 0) {
            Ok(()) => good_steps += 1,
            Err(error) => errors.push(error),
        }
    }
    assert_eq!((device.stats().waits, errors.len(), adam.steps()), (waits, 1, good_steps));
    assert!(errors[0].to_string().contains("9"), "{errors:?}");

    (0..good_steps).try_for_each(|_| learn(&mut clean, &mut clean_adam, 0))?;
    let saved = |adam: &Adam, model| {
        let file = tempfile::NamedTempFile::new().unwrap();
        adam.save_checkpoint(&file, model).map(|()| std::fs::read(&file).unwrap())
    };
    assert!(saved(&adam, &model)? == saved(&clean_adam, &clean)?);
    device.sync()
}
