//! What an operator sees of its node while it runs.

use super::{
    graph::{Graph, Node},
    run::Frame,
    value::{Value, bad_input},
};
use crate::{DType, Device, Element, Error, Result, Tensor};

pub(super) struct Call<'a, 'f> {
    node: &'a Node,
    frame: &'a mut Frame<'f>,
    is_on_host: bool,
}

impl<'a, 'f> Call<'a, 'f> {
    pub fn new(node: &'a Node, frame: &'a mut Frame<'f>, is_on_host: bool) -> Self {
        Self { node, frame, is_on_host }
    }

    /// Where the node runs.
    pub fn device(&self) -> &'f Device {
        if self.is_on_host { self.frame.host } else { self.frame.device }
    }

    pub fn host(&self) -> &'f Device {
        self.frame.host
    }

    /// Of a tensor that is where the node runs.
    pub fn result(&self, tensor: Tensor) -> Value {
        if self.is_on_host { Value::host(tensor) } else { Value::Device(tensor) }
    }

    pub fn input_count(&self) -> usize {
        self.node.inputs.len()
    }

    pub fn has(&self, position: usize) -> bool {
        self.node.input(position).is_some()
    }

    /// Whether anything takes an output.
    pub fn wants(&self, position: usize) -> bool {
        self.node.outputs.get(position).is_some_and(Option::is_some)
    }

    pub fn value(&self, position: usize) -> Result<&Value> {
        let missing = || bad_input(format!("its input {position} is missing"));
        self.frame.value(self.node.input(position).ok_or_else(missing)?)
    }

    pub fn values_from(&self, first: usize) -> Result<Vec<Value>> {
        (first..self.input_count()).map(|position| self.value(position).cloned()).collect()
    }

    /// An input wherever it is, for its shape or its dtype.
    pub fn peek(&self, position: usize) -> Result<&Tensor> {
        self.value(position)?.tensor()
    }

    /// A value, brought to where the node runs.
    pub fn local(&self, value: &Value) -> Result<Tensor> {
        if self.is_on_host { value.tensor().cloned() } else { value.on(self.frame.device) }
    }

    pub fn tensor(&self, position: usize) -> Result<Tensor> {
        self.local(self.value(position)?)
    }

    pub fn tensors(&self) -> Result<Vec<Tensor>> {
        (0..self.input_count()).map(|position| self.tensor(position)).collect()
    }

    /// An input that must have floats.
    pub fn floats(&self, position: usize) -> Result<Tensor> {
        let tensor = self.tensor(position)?;
        if !tensor.dtype().is_float() {
            return Err(bad_input(format!(
                "its input {position} must have floats, and has {}",
                tensor.dtype()
            )));
        }
        Ok(tensor)
    }

    /// An input that must have integers, as i64.
    pub fn indices(&self, position: usize) -> Result<Tensor> {
        let tensor = self.tensor(position)?;
        if !tensor.dtype().is_integer() {
            return Err(bad_input(format!(
                "its input {position} must have integers, and has {}",
                tensor.dtype()
            )));
        }
        Ok(tensor.cast(DType::I64))
    }

    /// What one of these methods gives for an input that may be left out.
    pub fn optional<T>(
        &self,
        position: usize,
        get: fn(&Self, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        self.has(position).then(|| get(self, position)).transpose()
    }

    /// An input's single value, if reading it needs no wait and loses no gradient.
    pub fn known(&self, position: usize) -> Option<f64> {
        self.value(position).ok()?.known()
    }

    /// It waits for a value that is on the device.
    pub fn read<T: Element>(&self, value: &Value) -> Result<Vec<T>> {
        value.tensor()?.detach().to(self.host())?.cast(T::DTYPE).to_vec()
    }

    pub fn read_one<T: Element>(&self, value: &Value) -> Result<T> {
        match value.tensor()?.len() {
            1 => Ok(self.read(value)?[0]),
            _ => Err(Error::shape("bad input", value.tensor()?.shape(), "it needs a single value")),
        }
    }

    pub fn list<T: Element>(&self, position: usize) -> Result<Vec<T>> {
        self.read(self.value(position)?)
    }

    pub fn scalar<T: Element>(&self, position: usize) -> Result<T> {
        self.read_one(self.value(position)?)
    }

    pub fn size(&self, position: usize) -> Result<usize> {
        as_size(self.scalar(position)?)
    }

    pub fn sizes(&self, position: usize) -> Result<Vec<usize>> {
        self.list(position)?.into_iter().map(as_size).collect()
    }

    pub fn body(&self, index: usize) -> &'a Graph {
        &self.node.bodies[index]
    }

    pub fn run_body(&mut self, index: usize, inputs: Vec<Value>) -> Result<Vec<Value>> {
        self.frame.run(self.body(index), inputs.into_iter().map(Some).collect())
    }
}

pub(super) fn as_size(size: i64) -> Result<usize> {
    size.try_into().map_err(|_| bad_input(format!("{size} cannot be a size")))
}
