//! Optimisers, over arrays by name. They change the arrays in place.

use std::{collections::BTreeMap, path::PathBuf};

use anygpu::{
    Tensor,
    optim::{Adam, AdamW, ParameterGroup, Sgd},
};
use pyo3::prelude::*;

use crate::{
    array::Array,
    call::run,
    table::{Named, named_tensors},
};

type Arrays<'py> = BTreeMap<String, Bound<'py, Array>>;

#[pyclass(module = "anygpu._core")]
pub struct Optimizer(Method);

enum Method {
    Sgd(Sgd),
    Adam(Adam),
    AdamW(AdamW),
}

/// Evaluates `$body` with `$optimizer` as the one in a [`Method`].
macro_rules! with_optimizer {
    ($method:expr, $optimizer:ident => $body:expr) => {
        match $method {
            Method::Sgd($optimizer) => $body,
            Method::Adam($optimizer) => $body,
            Method::AdamW($optimizer) => $body,
        }
    };
}

#[derive(FromPyObject)]
struct Group {
    pattern: String,
    lr: Option<f64>,
    weight_decay: Option<f64>,
    frozen: bool,
}

/// Lets `change` replace the arrays' tensors. After an error they stay as they were.
fn change_all<T: Send>(
    py: Python<'_>,
    arrays: &Arrays<'_>,
    change: impl FnOnce(&mut BTreeMap<String, Tensor>) -> anygpu::Result<T> + Send,
) -> PyResult<T> {
    let mut tensors = BTreeMap::new();
    for (name, array) in arrays {
        array.get().check_writable()?;
        tensors.insert(name.clone(), array.get().tensor(py)?);
    }
    let result = run(py, || change(&mut tensors))?;
    for (array, tensor) in arrays.values().zip(tensors.into_values()) {
        array.get().replace(py, tensor)?;
    }
    Ok(result)
}

#[pymethods]
impl Optimizer {
    #[staticmethod]
    fn sgd(rate: f64, weight_decay: f64, momentum: f64, is_nesterov: bool) -> Self {
        let sgd = Sgd::new(rate).weight_decay(weight_decay).momentum(momentum);
        Self(Method::Sgd(if is_nesterov { sgd.nesterov() } else { sgd }))
    }

    #[staticmethod]
    fn adam(rate: f64, weight_decay: f64, betas: [f64; 2], epsilon: f64) -> Self {
        Self(Method::Adam(
            Adam::new(rate).weight_decay(weight_decay).betas(betas[0], betas[1]).epsilon(epsilon),
        ))
    }

    #[staticmethod]
    fn adamw(rate: f64, weight_decay: f64, betas: [f64; 2], epsilon: f64) -> Self {
        Self(Method::AdamW(
            AdamW::new(rate).weight_decay(weight_decay).betas(betas[0], betas[1]).epsilon(epsilon),
        ))
    }

    fn learning_rate(&self) -> f64 {
        with_optimizer!(&self.0, optimizer => optimizer.learning_rate())
    }

    fn set_learning_rate(&mut self, rate: f64) {
        with_optimizer!(&mut self.0, optimizer => optimizer.set_learning_rate(rate));
    }

    fn steps(&self) -> u64 {
        with_optimizer!(&self.0, optimizer => optimizer.steps())
    }

    fn set_group(&mut self, settings: Group) {
        let mut group = ParameterGroup::named(&settings.pattern);
        if let Some(rate) = settings.lr {
            group = group.learning_rate(rate);
        }
        if let Some(weight_decay) = settings.weight_decay {
            group = group.weight_decay(weight_decay);
        }
        if settings.frozen {
            group = group.frozen();
        }
        with_optimizer!(&mut self.0, optimizer => optimizer.set_group(group));
    }

    fn step(&mut self, py: Python<'_>, parameters: Arrays<'_>, gradients: Named) -> PyResult<()> {
        let gradients = named_tensors(gradients);
        change_all(
            py,
            &parameters,
            |own| with_optimizer!(&mut self.0, optimizer => optimizer.step(own, &gradients)),
        )
    }

    fn clip_grad_norm(
        &self,
        py: Python<'_>,
        gradients: Arrays<'_>,
        max_norm: f64,
    ) -> PyResult<Array> {
        let clip = |own: &mut _| with_optimizer!(&self.0, optimizer => optimizer.clip_grad_norm(own, max_norm));
        change_all(py, &gradients, clip).map(Array::from)
    }

    fn save_checkpoint(&self, py: Python<'_>, path: PathBuf, parameters: Named) -> PyResult<()> {
        let parameters = named_tensors(parameters);
        run(
            py,
            || with_optimizer!(&self.0, optimizer => optimizer.save_checkpoint(path, &parameters)),
        )
    }

    fn load_checkpoint(
        &mut self,
        py: Python<'_>,
        path: PathBuf,
        parameters: Arrays<'_>,
    ) -> PyResult<()> {
        change_all(
            py,
            &parameters,
            |own| with_optimizer!(&mut self.0, optimizer => optimizer.load_checkpoint(path, own)),
        )
    }
}
