//! Gradients of Python functions, over flat lists of arrays.

use anygpu::Tensor;
use pyo3::prelude::*;

use crate::{
    array::Array,
    call::{callback, run},
    table::{Input, Output},
};

fn tensors(inputs: Vec<Input>) -> Vec<Tensor> {
    inputs.into_iter().map(|input| input.0).collect()
}

fn arrays(tensors: &[Tensor]) -> Vec<Array> {
    tensors.to_vec().into_arrays()
}

/// `function` takes a list of arrays, and gives one.
#[pyfunction]
fn value_and_grad(
    py: Python<'_>,
    function: Py<PyAny>,
    inputs: Vec<Input>,
) -> PyResult<(Array, Vec<Array>)> {
    let call = |traced: &Vec<Tensor>| {
        callback(|py| Ok(function.bind(py).call1((arrays(traced),))?.extract::<Input>()?.0))
    };
    let (value, gradients) = run(py, || anygpu::value_and_grad(&tensors(inputs), call))?;
    Ok((value.into(), gradients.into_arrays()))
}

/// `forward` takes the inputs, and `backward` those, the results and their gradients. All are lists of arrays.
#[pyfunction]
fn custom_gradient(
    py: Python<'_>,
    inputs: Vec<Input>,
    forward: Py<PyAny>,
    backward: Py<PyAny>,
) -> PyResult<Vec<Array>> {
    let forward = |inputs: &Vec<Tensor>| {
        callback(|py| forward.bind(py).call1((arrays(inputs),))?.extract().map(tensors))
    };
    let backward = move |inputs: &Vec<Tensor>, results: &Vec<Tensor>, gradients: &Vec<Tensor>| {
        let arguments = (arrays(inputs), arrays(results), arrays(gradients));
        callback(|py| backward.bind(py).call1(arguments)?.extract().map(tensors))
    };
    run(py, || anygpu::custom_gradient(&tensors(inputs), forward, backward))
        .map(Output::into_arrays)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(value_and_grad, module)?)?;
    module.add_function(wrap_pyfunction!(custom_gradient, module)?)
}
