//! Files that the releases saved, in `tests/released`.

use std::{collections::BTreeMap, path::PathBuf};

use anygpu::{DType, Device, Tensor};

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
