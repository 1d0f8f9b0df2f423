//! The parameters of `shaders/fft.wgsl`.

use super::{Prelude, numbers, template};
use crate::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FftKernel {
    /// f32 or f64.
    pub dtype: DType,
    pub has_real_source: bool,
    pub has_real_output: bool,
    pub workgroup: u32,
    /// The points that a workgroup holds, a power of two.
    pub tile: u32,
}

impl FftKernel {
    /// Returns the templates.
    pub(super) fn declare(&self, prelude: &mut Prelude) -> Vec<&'static str> {
        let element = |is_real| if is_real { "Real" } else { "Scalar" };
        prelude.storage("output", "read_write", element(self.has_real_output));
        prelude.storage("source", "read", element(self.has_real_source));
        prelude.storage("roots", "read", "Scalar");
        prelude.storage("chirp", "read", "Scalar");
        prelude.constant("WORKGROUP", self.workgroup);
        prelude.constant("TILE", self.tile);
        let read = if self.has_real_source { "from_real(source[index])" } else { "source[index]" };
        prelude.line(format_args!("fn read_source(index: u32) -> Scalar {{ return {read}; }}"));
        let written = if self.has_real_output { "z.x" } else { "z" };
        prelude.line(format_args!(
            "fn write_output(index: u32, z: Scalar) {{ output[index] = {written}; }}"
        ));
        let mut templates = numbers::templates(self.dtype.complex().expect("it is f32 or f64"));
        templates.push(template!("fft"));
        templates
    }
}
