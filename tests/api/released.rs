//! Files that the releases saved, in `tests/released`.

use std::{collections::BTreeMap, path::PathBuf};

use anygpu::{DType, Device, Parameters, Result, Tensor, nn::BatchNorm, optim, value_and_grad};

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/released/9385809", name].iter().collect()
}

fn load(name: &str) -> BTreeMap<String, Tensor> {
    anygpu::load(path(name), &Device::cpu()).unwrap()
}

fn doubles(x: &Tensor) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

/// Each is named for its dtype.
fn assert_each_dtype(named: BTreeMap<String, Tensor>, count: usize) {
    assert_eq!(named.len(), count);
    for (name, x) in named {
        let expected = match x.dtype() {
            DType::Bool => [0., 1., 1., 1., 1., 1.],
            DType::U8 | DType::U32 => [0., 1., 0., 100., 3., 0.],
            DType::I32 | DType::I64 => [0., 1., -2., 100., 3., 0.],
            _ => [0., 1., -2.5, 100., 3., 0.5],
        };
        assert_eq!(
            (x.dtype().to_string(), x.shape(), doubles(&x)),
            (name, &[2, 3][..], expected.into())
        );
    }
}

#[test]
fn archives_of_every_dtype() {
    for (name, dtypes) in [("all.safetensors", 9), ("all.npz", 8)] {
        let mut named = load(name);
        assert_eq!(named.remove("scalar").unwrap().item::<f32>().unwrap(), 7.0);
        assert_eq!(named.remove("größe/empty").unwrap().shape(), [0, 3]);
        assert_each_dtype(named, dtypes);
    }
}

#[cfg(feature = "serde")]
#[test]
fn the_serde_form() {
    assert_each_dtype(
        serde_json::from_slice(&std::fs::read(path("all.json")).unwrap()).unwrap(),
        9,
    );
}

#[test]
fn special_values() {
    let x = Tensor::load_npy(path("specials.npy"), &Device::cpu()).unwrap();
    assert_eq!(format!("{:?} {:?}", x.shape(), doubles(&x)), "[2, 2] [1.5, NaN, -0.0, inf]");
}

#[test]
fn the_vae_examples_model() {
    let named = load("vae.safetensors");
    let layers = [
        ("draw", [64, 144], [1936.00957829, 37.49292173]),
        ("encode", [144, 64], [947.52001677, 2.94195049]),
        ("expand", [2, 64], [68.28454517, 51.78759808]),
        ("log_variance", [64, 2], [11.34890705, 0.26818576]),
        ("mean", [64, 2], [7.57368740, 0.05924588]),
    ];
    assert_eq!(named.len(), 2 * layers.len());
    for (layer, shape, magnitudes) in layers {
        let parts = ["weight", "bias"].map(|part| &named[&format!("{layer}.{part}")]);
        assert_eq!(parts.map(Tensor::shape), [&shape, &shape[1..]]);
        for (part, magnitude) in parts.into_iter().zip(magnitudes) {
            assert!(
                (doubles(part).iter().map(|x| x.abs()).sum::<f64>() - magnitude).abs() < 1e-7,
                "{layer}"
            );
        }
    }
}

type Model = (Tensor, Tensor, BatchNorm);

fn blank_model() -> Result<Model> {
    let cpu = &Device::cpu();
    Ok((
        Tensor::zeros(&[3], DType::F32, cpu)?,
        Tensor::zeros(&[2], DType::BF16, cpu)?,
        BatchNorm::new(1, cpu)?,
    ))
}

fn training_file(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/released/53a1d6a", name].iter().collect()
}

#[test]
fn saved_parameters() -> Result<()> {
    let mut model = blank_model()?;
    model.load_parameters(training_file("parameters.safetensors"))?;
    assert_eq!(model.0.to_vec::<f32>()?, [0.81474704, -0.31923923, 1.8133355]);
    assert_eq!(doubles(&model.1), [0.8125, 1.8125]);
    assert_eq!(
        [doubles(&model.2.running_mean), doubles(&model.2.num_batches_tracked)],
        [[2.0], [1.0]]
    );
    Ok(())
}

/// Each was saved after three steps. The values are those that the release had after five.
#[test]
fn training_goes_on_from_checkpoints() -> Result<()> {
    macro_rules! check {
        ($optimizer:expr, $name:expr, $expected:expr) => {{
            let (mut optimizer, mut model) = ($optimizer, blank_model()?);
            optimizer.load_checkpoint(training_file($name), &mut model)?;
            for _ in 0..2 {
                let (_, gradients) = value_and_grad(&model, |(x, narrow, _)| {
                    Ok(x.pow(2).pow(2).sum_all()? + narrow.cast(DType::F32).sum_all()?)
                })?;
                optimizer.step(&mut model, &gradients)?;
            }
            let found = [doubles(&model.0), doubles(&model.1)].concat();
            assert!(found.iter().zip($expected).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
            assert_eq!(optimizer.steps(), 5);
        }};
    }
    check!(
        optim::Adam::new(0.0625),
        "adam.safetensors",
        [0.69790936, -0.21695903, 1.6913596, 0.6875, 1.6875]
    );
    check!(
        optim::Sgd::new(0.015625).momentum(0.5),
        "sgd.safetensors",
        [0.6486032, -0.44320416, 0.46413216, 0.875, 1.875]
    );
    Ok(())
}
