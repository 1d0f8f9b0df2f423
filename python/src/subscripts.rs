//! `x[key]` and `x[key] = values`.

use anygpu::{Api, DType, Subscript, Tensor};
use pyo3::{
    exceptions::{PyIndexError, PyTypeError},
    intern,
    prelude::*,
    types::{PyBool, PyEllipsis, PyInt, PySlice, PyTuple},
};

use crate::{
    array::Array,
    call::{is_brief, run},
    device::Device,
    dtype,
    errors::OrRaise,
    operand::Operand,
};

struct Key {
    subscripts: Vec<Subscript>,
    /// Whether it has a list or a NumPy array.
    has_host_indices: bool,
}

impl Key {
    fn of(key: &Bound<'_, PyAny>, x: &Array) -> PyResult<Self> {
        let mut own = Self { subscripts: Vec::new(), has_host_indices: false };
        match key.cast::<PyTuple>() {
            Ok(items) => items.iter().try_for_each(|item| own.push(&item, x))?,
            Err(_) => own.push(key, x)?,
        }
        Ok(own)
    }

    fn push(&mut self, item: &Bound<'_, PyAny>, x: &Array) -> PyResult<()> {
        let py = item.py();
        let subscript = if item.is_instance_of::<PyInt>() && !item.is_instance_of::<PyBool>() {
            let too_large = |_| PyIndexError::new_err(format!("index {item} is out of range"));
            Subscript::At(item.extract().map_err(too_large)?)
        } else if item.is_instance_of::<PySlice>() {
            Subscript::Slice {
                start: bound(&item.getattr(intern!(py, "start"))?)?,
                stop: bound(&item.getattr(intern!(py, "stop"))?)?,
                step: bound(&item.getattr(intern!(py, "step"))?)?.unwrap_or(1),
            }
        } else if item.is_none() {
            Subscript::NewAxis
        } else if item.is_instance_of::<PyEllipsis>() {
            Subscript::Ellipsis
        } else if let Ok(array) = item.cast_exact::<Array>() {
            Subscript::Tensor(array.get().tensor(py)?)
        } else {
            let arguments = (item, Device(x.device().clone()));
            let converted =
                py.import("anygpu._convert")?.call_method1("as_subscript", arguments)?;
            self.has_host_indices |= converted.is_exact_instance_of::<Array>();
            return self.push(&converted, x);
        };
        self.subscripts.push(subscript);
        Ok(())
    }

    /// Whether NumPy would give a scalar, which is no view.
    fn names_one_element(&self, x: &Array) -> bool {
        self.subscripts.len() == x.shape().len()
            && self.subscripts.iter().all(|own| matches!(own, Subscript::At(_)))
    }
}

/// As in Python, one that is too large saturates.
fn bound(value: &Bound<'_, PyAny>) -> PyResult<Option<isize>> {
    if value.is_none() {
        return Ok(None);
    }
    match value.extract() {
        Err(_) if value.is_instance_of::<PyInt>() => {
            Ok(Some(if value.lt(0)? { -isize::MAX } else { isize::MAX }))
        }
        other => other.map(Some),
    }
}

pub fn get(x: &Array, key: &Bound<'_, PyAny>) -> PyResult<Array> {
    let py = key.py();
    let key = Key::of(key, x)?;
    if let Some(region) = x.region.index(&key.subscripts).or_raise(py)? {
        let view = x.view(region);
        return if key.names_one_element(x) { view.tensor(py).map(Array::from) } else { Ok(view) };
    }
    let picked = x.index(py, &key.subscripts)?;
    // The error of a GPU's own indices is left for a read, so that nothing waits.
    if key.has_host_indices || x.device().info().api == Api::Cpu {
        run(py, || picked.verify())?;
    }
    Ok(picked.into())
}

pub fn set(x: &Array, key: &Bound<'_, PyAny>, values: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = key.py();
    let key = Key::of(key, x)?;
    let Some(region) = x.region.index(&key.subscripts).or_raise(py)? else {
        return assign(x, &key.subscripts, values);
    };
    let view = x.view(region);
    // `x[i] += 1` has written through its view already.
    if values.cast_exact::<Array>().is_ok_and(|values| values.get().is_same(&view))
        && !view.is_read_only
    {
        return Ok(());
    }
    assign(&view, &[], values)
}

fn assign(x: &Array, subscripts: &[Subscript], values: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = values.py();
    let dtype = x.dtype();
    let arguments = (values, dtype::Dtype(dtype), Device(x.device().clone()));
    let values = match values.is_instance_of::<pyo3::types::PyList>()
        || values.is_instance_of::<PyTuple>()
    {
        // Their numbers go straight to the array's dtype, which must hold them.
        true => &py.import("anygpu._convert")?.call_method1("from_literal", arguments)?,
        false => values,
    };
    let values = match Operand::required(values, x.device(), dtype)? {
        Operand::Number(number) => {
            let scalar = number.to(dtype)?;
            Tensor::zeros(&[], dtype, x.device())
                .and_then(|zero| scalar.full_like(&zero))
                .or_raise(py)?
        }
        Operand::Tensor(z)
            if z.dtype().is_complex() && !dtype.is_complex() && dtype != DType::Bool =>
        {
            let reason = format!(
                "{} cannot hold complex numbers; take their `real` parts",
                dtype::name(dtype)
            );
            return Err(PyTypeError::new_err(reason));
        }
        Operand::Tensor(values) => values,
    };
    let is_brief = subscripts.is_empty() && is_brief(&values);
    x.update(py, is_brief, move |whole, region| {
        let converted = values.cast(dtype);
        drop(values);
        whole.assign_region(region, subscripts, &converted)
    })
}
