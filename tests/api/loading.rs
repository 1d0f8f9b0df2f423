//! Loading parameters that do not quite fit.

use std::collections::BTreeMap;

use anygpu::{DType, Device, LoadOptions, Parameters, Result, Tensor, nn::Linear};

use crate::assert_refused;

#[test]
fn a_value_that_the_dtype_cannot_hold_is_an_error() -> Result<()> {
    let (cpu, file) = (&Device::cpu(), tempfile::NamedTempFile::new().unwrap());
    let load = |stored: Tensor, dtype| {
        let mut model = BTreeMap::from([("w", stored.cast(dtype).zeros_like())]);
        anygpu::save(&file, [("w", stored)])?;
        model.load_parameters(&file)
    };
    assert_refused(
        load(Tensor::from_slice(&[1f32, 1e6], &[2], cpu)?, DType::F16),
        &["`w`", "1000000", "f16"],
    );
    assert_refused(load(Tensor::full(&[1], 300i64, cpu)?, DType::U8), &["`w`", "300", "u8"]);
    assert_refused(load(Tensor::full(&[1], -1, cpu)?, DType::U32), &["-1"]);
    assert_refused(load(Tensor::full(&[1], 70000, cpu)?, DType::F16), &["70000"]);
    load(Tensor::from_slice(&[0.1f32, f32::NEG_INFINITY, f32::NAN], &[3], cpu)?, DType::F16)?;
    load(Tensor::full(&[1], 255i64, cpu)?, DType::U8)
}

#[test]
fn a_part_is_loaded_and_the_rest_reported() -> Result<()> {
    let (cpu, file) = (&Device::cpu(), tempfile::NamedTempFile::new().unwrap());
    let layer = |outputs, seed| Linear::new(2, outputs, seed, cpu);
    let saved = (vec![layer(2, 0)?; 500], layer(9, 1)?);
    saved.save_parameters(&file)?;

    let mut body = vec![layer(2, 2)?; 500];
    let message = body.load_parameters(&file).unwrap_err().to_string();
    assert!(message.len() < 500 && message.contains("998 missing in all"), "{message}");
    let report = body.load_parameters_with(&file, &LoadOptions::default().prefix("0."))?;
    assert_eq!(report.to_string(), "loaded 1000 tensors; unused: `1.bias`, `1.weight`");
    assert_eq!(body[499].weight.to_vec::<f32>()?, saved.0[0].weight.to_vec::<f32>()?);

    let mut other = (vec![layer(2, 2)?], layer(3, 3)?, layer(1, 4)?.without_bias());
    let head = other.1.weight.to_vec::<f32>()?;
    let report = other.load_parameters_with(&file, &LoadOptions::default().partial())?;
    assert_eq!(report.loaded, ["0.0.bias", "0.0.weight"]);
    assert_eq!(report.mismatched, ["1.bias", "1.weight"]);
    assert_eq!((&report.missing[..], report.unused.len()), (&["2.weight".into()][..], 998));
    assert_eq!(other.1.weight.to_vec::<f32>()?, head);
    assert_refused(
        other.load_parameters_with(&file, &LoadOptions::default().prefix("bert").partial()),
        &["`bert.0.0.bias` is missing"],
    );
    Ok(())
}
