//! Printing, on any device.

use std::fmt;

use super::Tensor;
use crate::{Result, dtype::with_element};

/// A tensor with more elements shows only the ends of its long axes.
const MAX_IN_FULL: usize = 1000;
const EDGE: usize = 3;

/// Prints the values as nested lists, and only fetches those that it shows. A precision, as in
/// `{:.2}`, applies to each.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("[]");
        }
        match self.shown_values(f.precision()) {
            Ok(values) => {
                let width =
                    values.iter().map(String::len).max().filter(|_| self.ndim() > 1).unwrap_or(0);
                self.write_axis(f, 0, &values, width)
            }
            // `fmt::Error` would make `println!` panic.
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

/// Prints the shape, dtype and device, and evaluates nothing.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({:?} {} on {})", self.shape(), self.dtype(), self.device().info())
    }
}

impl Tensor {
    /// How many entries to show at the start of an axis and at its end, if not all.
    fn edges(&self, axis: usize) -> Option<[usize; 2]> {
        // With many axes even the edges are too many, so the outer ones show only their first.
        let edges = if self.ndim() - axis > 4 { [1, 0] } else { [EDGE; 2] };
        (self.len() > MAX_IN_FULL && self.shape()[axis] > edges[0] + edges[1]).then_some(edges)
    }

    fn shown_values(&self, precision: Option<usize>) -> Result<Vec<String>> {
        let mut layout = self.layout.clone();
        for axis in (0..self.ndim()).rev() {
            if let Some([first, last]) = self.edges(axis) {
                let gap = (layout.shape[axis] - first) * layout.strides[axis];
                layout =
                    layout.slice(axis, 0..first).insert_axis(axis, 1 + usize::from(last > 0), gap);
            }
        }
        let shown = self.with_layout(layout);
        if !self.dtype().is_complex() {
            return shown.real_values(precision);
        }
        let [reals, imaginaries] =
            [shown.real(), shown.imag()].map(|part| part.real_values(precision));
        let joined = |(real, imaginary): (String, String)| {
            format!("{real}{}{imaginary}i", if imaginary.starts_with('-') { "" } else { "+" })
        };
        Ok(reals?.into_iter().zip(imaginaries?).map(joined).collect())
    }

    fn real_values(&self, precision: Option<usize>) -> Result<Vec<String>> {
        let precision = precision.filter(|_| self.dtype().is_float());
        with_element!(self.dtype(), T => Ok(self.to_vec::<T>()?.into_iter().map(|value| match precision {
            Some(digits) => format!("{value:.digits$}"),
            // `Debug` switches to exponents for extreme values, which `Display` never does.
            None => format!("{value:?}").trim_end_matches(".0").to_owned(),
        }).collect()))
    }

    fn write_axis(
        &self,
        f: &mut fmt::Formatter<'_>,
        axis: usize,
        values: &[String],
        width: usize,
    ) -> fmt::Result {
        if axis == self.ndim() {
            return write!(f, "{:>width$}", values[0]);
        }
        let separator = match self.ndim() - 1 - axis {
            0 => ", ".to_owned(),
            inner => format!(",{}{}", "\n".repeat(inner.min(2)), " ".repeat(axis + 1)),
        };
        let entries = self.edges(axis).map_or(self.shape()[axis], |[first, last]| first + last);
        for (entry, values) in values.chunks(values.len() / entries).enumerate() {
            f.write_str(if entry == 0 { "[" } else { &separator })?;
            self.write_axis(f, axis + 1, values, width)?;
            if self.edges(axis).is_some_and(|[first, _]| first == entry + 1) {
                write!(f, "{separator}...")?;
            }
        }
        f.write_str("]")
    }
}
