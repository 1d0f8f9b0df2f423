//! A transform along one axis, with its gradient.

use super::definition;
use crate::{
    DType, Result, Tensor,
    layout::Dims,
    op::{Fft, FftKind, Op},
    tensor::checked_len,
};

#[derive(Clone, Copy)]
pub(super) struct Transform {
    pub op: &'static str,
    pub kind: FftKind,
    pub len: usize,
    pub scale: f64,
}

impl Transform {
    /// `x` is complex, unless the kind is `FromReal`.
    pub fn apply(self, x: &Tensor, axis: usize) -> Result<Tensor> {
        let size = x.shape()[axis];
        let used = x.part(axis, 0..size.min(self.kind.source_points(self.len)));
        let points = used.shape()[axis];
        let y = self.compute(&used.detach(), axis)?;
        Ok(y.with_gradient(&used, [], move |g, []| {
            Ok(self.adjoint(g, axis)?.part(axis, 0..points))
        }))
    }

    fn adjoint(self, y: &Tensor, axis: usize) -> Result<Tensor> {
        let of_kind = |kind| Self { kind, ..self }.apply(y, axis);
        match self.kind {
            FftKind::Forward => of_kind(FftKind::Inverse),
            FftKind::Inverse => of_kind(FftKind::Forward),
            FftKind::FromReal => Ok(of_kind(FftKind::Inverse)?.real()),
            FftKind::ToReal => {
                let spectrum = of_kind(FftKind::FromReal)?;
                Ok(self.has_mirror_image(&spectrum, axis)?.select(&spectrum * 2, &spectrum))
            }
        }
    }

    /// For each bin of half a spectrum, whether it stands for a negative frequency too.
    pub fn has_mirror_image(self, half: &Tensor, axis: usize) -> Result<Tensor> {
        let mut shape = vec![1; half.ndim()];
        shape[axis] = half.shape()[axis];
        let bins = Tensor::counter(self.op, &shape, DType::Bool, half.device())?.cast(DType::I64);
        Ok(bins.greater(0) & bins.less(self.len.div_ceil(2) as i64))
    }

    /// `x` has no more points than the transform takes.
    fn compute(self, x: &Tensor, axis: usize) -> Result<Tensor> {
        let Self { op, kind, len, scale } = self;
        let real = x.dtype().real();
        let dtype = if kind == FftKind::ToReal {
            real
        } else {
            real.complex().expect("it has been checked")
        };
        let mut shape = Dims::from(x.shape());
        shape[axis] = kind.output_points(len);
        x.device().engine().check_size(dtype, checked_len(op, &shape)?)?;
        if x.is_empty() {
            return Tensor::zeros(&shape, dtype, x.device());
        }

        let (before, after) = (&x.shape()[..axis], &x.shape()[axis + 1..]);
        let lines =
            x.reshape(&[before.iter().product(), x.shape()[axis], after.iter().product()])?;
        let fft = Fft { kind, len, scale, source: lines.eval()?.real().stored()? };
        let what = format_args!("{op} of {len} along axis {axis} of {:?}", x.shape());
        if let Some(output) = x.device().engine().try_compute(Op::Fft(&fft), what)? {
            return Ok(Tensor::from_storage_of(dtype, output, &shape, x.device()));
        }

        // A line is spread over more than a kernel can bind.
        let last = x.ndim() - 1;
        if axis < last
            || (fft.source.layout.strides[1] > kind.source_parts() && x.shape()[axis] > 1)
        {
            return Ok(self.compute(&x.moved(axis, last).copy()?, last)?.moved(last, axis));
        }
        definition::transform(self, x)
    }
}
