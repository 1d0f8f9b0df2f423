//! An ONNX model, timed on random data.

use std::collections::BTreeMap;

use anygpu::{
    DType, Tensor,
    onnx::{Model, Port, Size},
};
use wasm_bindgen::prelude::*;
use web_time::Instant;

use crate::{Result, Target};

#[wasm_bindgen]
pub struct Network {
    model: Model,
    inputs: BTreeMap<String, Tensor>,
}

#[wasm_bindgen(getter_with_clone)]
pub struct Run {
    pub milliseconds: f64,
    /// Each with the dtype and the shape that it had.
    pub outputs: Vec<String>,
}

/// What the page calls an axis whose size the model leaves open.
fn open_size(port: &Port, axis: usize, size: &Size) -> Option<String> {
    match size {
        Size::Fixed(_) => None,
        Size::Named(name) => Some(name.clone()),
        _ => Some(format!("{}, axis {axis}", port.name)),
    }
}

#[wasm_bindgen]
impl Network {
    #[wasm_bindgen(constructor)]
    pub fn new(file: &[u8], target: &Target) -> Result<Network> {
        Ok(Self { model: Model::from_bytes(file, &target.0)?, inputs: BTreeMap::new() })
    }

    pub fn inputs(&self) -> Vec<String> {
        self.model.summary().inputs.iter().map(Port::to_string).collect()
    }

    pub fn outputs(&self) -> Vec<String> {
        self.model.summary().outputs.iter().map(Port::to_string).collect()
    }

    /// The names of the sizes that `prepare` needs.
    pub fn open_sizes(&self) -> Vec<String> {
        let mut names = Vec::new();
        for port in self.required_inputs() {
            for (axis, size) in port.shape.iter().flatten().enumerate() {
                names.extend(open_size(port, axis, size).filter(|name| !names.contains(name)));
            }
        }
        names
    }

    /// Makes random inputs, given a number for each of `open_sizes`. Integers are 0 or 1, which suits tokens and masks.
    pub fn prepare(&mut self, sizes: Vec<usize>) -> Result<()> {
        let chosen: BTreeMap<_, _> = self.open_sizes().into_iter().zip(sizes).collect();
        let device = self.model.device();
        let mut inputs = BTreeMap::new();
        for (seed, port) in (0..).zip(self.required_inputs()) {
            let (Some(dtype), Some(declared)) = (port.dtype, &port.shape) else {
                return Err(JsError::new(&format!(
                    "the model does not declare the type of {port}"
                )));
            };
            let size = |(axis, size): (usize, &Size)| match size {
                Size::Fixed(size) => *size,
                _ => open_size(port, axis, size)
                    .and_then(|name| chosen.get(&name))
                    .map_or(1, |size| *size),
            };
            let shape = Vec::from_iter(declared.iter().enumerate().map(size));
            let values = Tensor::normal(&shape, seed, device)?;
            let values =
                if dtype.is_inexact() { values } else { values.greater(0).cast(DType::U8) };
            inputs.insert(port.name.clone(), values.cast(dtype).eval()?);
        }
        self.inputs = inputs;
        Ok(())
    }

    pub async fn run(&self) -> Result<Run> {
        let start = Instant::now();
        let outputs = self.model.run(&self.inputs)?;
        self.model.device().sync_async().await?;
        let describe =
            |(name, x): (&String, &Tensor)| format!("{name}: {} {:?}", x.dtype(), x.shape());
        Ok(Run {
            milliseconds: 1e3 * start.elapsed().as_secs_f64(),
            outputs: outputs.iter().map(describe).collect(),
        })
    }
}

impl Network {
    fn required_inputs(&self) -> impl Iterator<Item = &Port> {
        self.model.summary().inputs.iter().filter(|port| !port.is_optional)
    }
}
