//! Models against PyTorch's figures, which `tests/python/make_training_reference.py` writes.

use anygpu::{
    AttentionOptions, Device, Parameters, Result, Tensor,
    nn::{Embedding, Gru, LayerNorm, Linear, Lstm, LstmState, RecurrentOptions},
    optim::{AdamW, ParameterGroup, accumulate},
    value_and_grad_mut, value_and_grad_with,
};

use crate::reference::{assert_refused, assert_within};

crate::cases! {
    Host: a_transformer_follows_pytorch, recurrent_layers, resizing;
}

#[track_caller]
fn assert_as_in_pytorch(found: &Tensor, pointer: &str) {
    let all: serde_json::Value = serde_json::from_str(include_str!("pytorch.json")).unwrap();
    let expected: Vec<f64> = serde_json::from_value(all.pointer(pointer).unwrap().clone()).unwrap();
    assert_within(found, &expected, [1e-5, 1e-5]);
}

fn wave(shape: &[usize], number: usize, device: &Device) -> Result<Tensor> {
    let value = |index: usize| 0.4 * ((index + 1).pow(2) as f64 * 0.37 + number as f64).sin();
    Tensor::from_vec(
        (0..shape.iter().product()).map(|index| value(index) as f32).collect(),
        shape,
        device,
    )
}

fn filled<P: Parameters>(model: P) -> Result<P> {
    let named = model.named_tensors();
    model.map_tensors(|name, x| {
        wave(x.shape(), named.keys().position(|own| own == name).unwrap(), x.device())
    })
}

struct Transformer {
    embedding: Embedding,
    norm: LayerNorm,
    qkv: Linear,
    up: Linear,
    down: Linear,
    /// The loss does not use it.
    pooler: Linear,
}

anygpu::parameters!(Transformer { embedding, norm, qkv, up, down, pooler });

impl Transformer {
    fn loss(&self, text: &Tensor) -> Result<Tensor> {
        let x = self.embedding.forward(&text.slice(1, ..6)?)?;
        let heads = self
            .qkv
            .forward(&self.norm.forward(&x)?)?
            .unflatten(2, &[6, -1])?
            .swapaxes(1, 2)?
            .split(3, 1)?;
        let mixed =
            heads[0].attention(&heads[1], &heads[2], &AttentionOptions::default().causal())?;
        let x = x + mixed.swapaxes(1, 2)?.flatten_axes(2, 3)?;
        let x = self.down.forward(&self.up.forward(&x)?.gelu())? + x;
        x.linear(&self.embedding.weight, None)?.cross_entropy(&text.slice(1, 1..)?)
    }
}

/// With tied weights, decay on matrices only, accumulation, clipping, a schedule, and an embedding that is
/// unfrozen halfway, where training also resumes from a checkpoint.
fn a_transformer_follows_pytorch(device: &Device) -> Result<()> {
    let linear = |inputs, outputs| Linear::new(inputs, outputs, 0, device);
    let mut model = filled(Transformer {
        embedding: Embedding::new(11, 8, 0, device)?,
        norm: LayerNorm::new(8, device)?,
        qkv: linear(8, 24)?.without_bias(),
        up: linear(8, 16)?,
        down: linear(16, 8)?,
        pooler: linear(8, 8)?,
    })?;
    let pooler = model.pooler.weight.to_vec::<f32>()?;
    let vectors = ParameterGroup::matching("vectors", |_, x| x.ndim() < 2).weight_decay(0.0);
    let fresh = AdamW::new(0.03)
        .weight_decay(0.5)
        .group(vectors)
        .group(ParameterGroup::named("embedding").frozen());
    let mut adam = fresh.clone();
    let mut losses = Vec::new();
    for step in 0..12 {
        if step == 6 {
            let file = tempfile::NamedTempFile::new().unwrap();
            adam.save_checkpoint(&file, &model)?;
            adam = fresh.clone();
            adam.load_checkpoint(&file, &mut model)?;
            adam.set_group(ParameterGroup::named("embedding").learning_rate(0.01));
        }
        let mut total = None;
        for batch in 0..2 {
            let text = (0..21).map(|index| (index * 3 + (step * 2 + batch) * 5) % 11).collect();
            let text = Tensor::from_vec::<i32>(text, &[3, 7], device)?;
            let (loss, gradients) = value_and_grad_mut(&mut model, |model| {
                // It makes no difference to the results.
                if step % 2 == 0 {
                    adam.detach_frozen(model)?;
                }
                model.loss(&text)
            })?;
            accumulate(&mut total, &gradients)?;
            losses.push(loss);
        }
        let mut gradients = total.unwrap().map_tensors(|_, sum| Ok(sum / 2))?;
        adam.clip_grad_norm(&mut gradients, 0.5)?;
        adam.set_learning_rate(0.03 * (1.0 - f64::from(step) / 24.0));
        adam.step(&mut model, &gradients)?;
    }
    assert_as_in_pytorch(&Tensor::stack(&losses, 0)?, "/fine_tuning/losses");
    assert_as_in_pytorch(&model.embedding.weight, "/fine_tuning/embedding");
    assert_eq!(model.pooler.weight.to_vec::<f32>()?, pooler);
    Ok(())
}

fn recurrent_layers(device: &Device) -> Result<()> {
    let options = RecurrentOptions::default().layers(2).bidirectional();
    let x = wave(&[2, 3, 2], 50, device)?;
    let check = |name: &str, (outputs, state): (Tensor, Tensor), gradient: &Tensor| {
        assert_as_in_pytorch(&outputs, &format!("/{name}/outputs"));
        assert_as_in_pytorch(&state, &format!("/{name}/state"));
        assert_as_in_pytorch(gradient, &format!("/{name}/gradient"));
    };

    let lstm = filled(Lstm::new(2, 3, options, 0, device)?)?;
    let state =
        LstmState { hidden: wave(&[4, 2, 3], 51, device)?, cell: wave(&[4, 2, 3], 52, device)? };
    let ((_, results), gradients) = value_and_grad_with(&lstm, |lstm| {
        let (outputs, state) = lstm.forward(&x, Some(&state))?;
        Ok((outputs.pow(2).sum_all()?, (outputs, state.cell)))
    })?;
    check("lstm", results, &gradients.named_tensors()["weight_hh_l0_reverse"]);

    let gru = filled(Gru::new(2, 3, options, 0, device)?)?;
    let ((_, results), gradients) = value_and_grad_with(&gru, |gru| {
        let results = gru.forward(&x, None)?;
        Ok((results.0.pow(2).sum_all()?, results))
    })?;
    check("gru", results, &gradients.layers[0][1].weight_hh);
    assert_refused(gru.forward(&x, Some(&x)), &["[2, 3, 2]", "[4, 2, 3]"]);
    assert_refused(gru.forward(&x.slice(1, ..0)?, None), &["at least one step"]);
    Ok(())
}

fn resizing(device: &Device) -> Result<()> {
    let x = wave(&[1, 1, 3, 5], 0, device)?;
    assert_as_in_pytorch(&x.resize_bilinear(&[7, 2], false)?, "/resized/edges");
    assert_as_in_pytorch(&x.resize_bilinear(&[7, 2], true)?, "/resized/corners");
    assert_refused(x.resize_bilinear(&[1; 5], false), &["[1, 1, 1, 1, 1]"]);
    #[cfg(target_pointer_width = "64")]
    assert_refused(x.resize_bilinear(&[1 << 40], false), &["out of memory"]);
    Ok(())
}
