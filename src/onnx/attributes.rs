//! An operator reads its node's attributes once, at load. Any that it leaves unread is refused.

use std::collections::BTreeSet;

use super::file::ElementType;
use crate::DType;

/// The most that an attribute may give as a size. Products of a few such stay within an i64.
const MAX_SIZE: i64 = 1 << 20;

pub(super) enum Attribute {
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    /// Its place among the node's bodies.
    Body(usize),
    /// Its place among the node's inputs, after those of the file.
    Tensor(usize),
    Other,
}

pub(super) struct Attributes<'a> {
    pub opset: i64,
    /// Whether the node has each input, and whether anything takes each output.
    inputs: Vec<bool>,
    outputs: Vec<bool>,
    all: &'a [(String, Attribute)],
    read: BTreeSet<&'static str>,
    /// Each continues the operator's name, as in "with `mode` = cubic".
    refusals: Vec<String>,
}

impl<'a> Attributes<'a> {
    pub fn new(
        opset: i64,
        inputs: &[String],
        outputs: &[String],
        all: &'a [(String, Attribute)],
    ) -> Self {
        let are_named = |names: &[String]| names.iter().map(|name| !name.is_empty()).collect();
        let (inputs, outputs) = (are_named(inputs), are_named(outputs));
        Self { opset, inputs, outputs, all, read: BTreeSet::new(), refusals: Vec::new() }
    }

    /// An operator that gave up may not have come to all of its attributes.
    pub fn into_refusals(mut self, has_read_all: bool) -> Vec<String> {
        for (name, _) in self.all {
            if has_read_all && !self.read.contains(&**name) {
                self.refusals.push(format!("with the attribute `{name}`"));
            }
        }
        self.refusals
    }

    pub fn refuse<T>(&mut self, what: impl Into<String>) -> Option<T> {
        self.refusals.push(what.into());
        None
    }

    pub fn has_input(&self, position: usize) -> bool {
        self.inputs.get(position) == Some(&true)
    }

    pub fn has_output(&self, position: usize) -> bool {
        self.outputs.get(position) == Some(&true)
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// For an attribute that has no bearing on the result.
    pub fn accept(&mut self, name: &'static str) {
        self.read.insert(name);
    }

    fn get<T>(
        &mut self,
        name: &'static str,
        convert: impl FnOnce(&'a Attribute) -> Option<T>,
    ) -> Option<T> {
        self.accept(name);
        let (_, value) = self.all.iter().find(|(own, _)| own == name)?;
        convert(value).or_else(|| {
            self.refuse(match value {
                Attribute::Int(value) => format!("with `{name}` = {value}"),
                Attribute::Text(value) => format!("with `{name}` = {value}"),
                Attribute::Ints(values) if values.len() <= 8 => {
                    format!("with `{name}` = {values:?}")
                }
                _ => format!("with such a `{name}`"),
            })
        })
    }

    pub fn required<T>(
        &mut self,
        name: &'static str,
        get: impl FnOnce(&mut Self, &'static str) -> Option<T>,
    ) -> Option<T> {
        match self.all.iter().any(|(own, _)| own == name) {
            true => get(self, name),
            false => self.refuse(format!("without `{name}`")),
        }
    }

    fn int_as<T>(
        &mut self,
        name: &'static str,
        convert: impl FnOnce(i64) -> Option<T>,
    ) -> Option<T> {
        self.get(
            name,
            |value| if let Attribute::Int(value) = value { convert(*value) } else { None },
        )
    }

    fn ints_as<T>(&mut self, name: &'static str, convert: fn(i64) -> Option<T>) -> Option<Vec<T>> {
        self.get(name, |value| match value {
            Attribute::Ints(values) => values.iter().copied().map(convert).collect(),
            _ => None,
        })
    }

    pub fn int(&mut self, name: &'static str) -> Option<i64> {
        self.int_as(name, Some)
    }

    pub fn ints(&mut self, name: &'static str) -> Option<Vec<i64>> {
        self.ints_as(name, Some)
    }

    pub fn flag(&mut self, name: &'static str, default: bool) -> bool {
        self.int(name).map_or(default, |value| value != 0)
    }

    pub fn axis(&mut self, name: &'static str) -> Option<isize> {
        self.int_as(name, |axis| axis.try_into().ok())
    }

    pub fn axes(&mut self, name: &'static str) -> Option<Vec<isize>> {
        self.ints_as(name, |axis| axis.try_into().ok())
    }

    /// It may be 0.
    pub fn size(&mut self, name: &'static str) -> Option<usize> {
        self.int_as(name, size_from::<0>)
    }

    pub fn sizes(&mut self, name: &'static str) -> Option<Vec<usize>> {
        self.ints_as(name, size_from::<0>)
    }

    /// It is 1 or more.
    pub fn count(&mut self, name: &'static str) -> Option<usize> {
        self.int_as(name, size_from::<1>)
    }

    pub fn counts(&mut self, name: &'static str) -> Option<Vec<usize>> {
        self.ints_as(name, size_from::<1>)
    }

    /// A zero stands for no type.
    pub fn dtype(&mut self, name: &'static str) -> Option<DType> {
        let element_type = ElementType(self.int_as(name, |code| code.try_into().ok())?);
        if element_type.0 == 0 {
            return None;
        }
        element_type.dtype().or_else(|| self.refuse(format!("with {element_type} as its `{name}`")))
    }

    pub fn optional_float(&mut self, name: &'static str) -> Option<f64> {
        self.get(name, |value| {
            if let Attribute::Float(value) = value { Some((*value).into()) } else { None }
        })
    }

    pub fn float(&mut self, name: &'static str, default: f32) -> f64 {
        self.optional_float(name).unwrap_or(default.into())
    }

    pub fn floats(&mut self, name: &'static str) -> Option<Vec<f64>> {
        self.get(name, |value| match value {
            Attribute::Floats(values) => Some(values.iter().copied().map(f64::from).collect()),
            _ => None,
        })
    }

    pub fn text(&mut self, name: &'static str) -> Option<&'a str> {
        self.get(name, |value| if let Attribute::Text(text) = value { Some(&**text) } else { None })
    }

    pub fn texts(&mut self, name: &'static str) -> Option<&'a [String]> {
        self.get(
            name,
            |value| if let Attribute::Texts(texts) = value { Some(&**texts) } else { None },
        )
    }

    /// The first choice is the default.
    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> T {
        let chosen = self.get(name, |value| match value {
            Attribute::Text(text) => choices.iter().find(|(own, _)| own == text),
            _ => None,
        });
        chosen.unwrap_or(&choices[0]).1
    }

    pub fn body(&mut self, name: &'static str) -> Option<usize> {
        self.get(name, |value| if let Attribute::Body(place) = value { Some(*place) } else { None })
    }

    /// The position of the input that a tensor has become.
    pub fn tensor(&mut self, name: &'static str) -> Option<usize> {
        self.get(
            name,
            |value| if let Attribute::Tensor(place) = value { Some(*place) } else { None },
        )
    }

    /// Whether the node is older than an opset, and so has attributes in place of all inputs but its first `kept`.
    pub fn is_before(&mut self, opset: i64, kept: usize) -> bool {
        if self.opset < opset && self.inputs.len() > kept {
            self.refusals.push(format!(
                "with {} inputs in opset {}",
                self.inputs.len(),
                self.opset
            ));
        }
        self.opset < opset
    }
}

fn size_from<const LEAST: i64>(value: i64) -> Option<usize> {
    (LEAST..=MAX_SIZE).contains(&value).then_some(value as usize)
}
