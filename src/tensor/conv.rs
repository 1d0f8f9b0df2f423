//! Convolution.
//!
//! An input `x`, a weight `w` and an output `y` form one sum of products. Each is computed from the
//! other two by a contraction over a view of windows, and each is a gradient of the other two.

use super::{
    Tensor, WindowOptions, checked_len,
    product::{Product, ProductKind},
    window::Role,
};
use crate::{
    Error, Result,
    layout::{Dims, Layout, with_last},
    op::{self, Contraction, Op, PairedAxis, Slide},
};

impl Tensor {
    /// PyTorch's `conv1d`, `conv2d` or `conv3d`, of `[batch, channels, sizes..]` with a weight of
    /// `[outputs, channels / groups, sizes..]`. The batch axis may be left out.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let (x, weight) = (Tensor::from_slice(&[1f32, 2., 3., 4.], &[1, 1, 4], &device)?, Tensor::from_slice(&[1f32, 10.], &[1, 1, 2], &device)?);
    /// assert_eq!(x.conv(&weight, &WindowOptions::default().stride(&[2]))?.to_vec::<f32>()?, [21., 43.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn conv(&self, weight: &Self, options: &WindowOptions) -> Result<Self> {
        self.convolve(Role::Convolution, "conv", weight, options)
    }

    /// The transpose of [`conv`](Self::conv), which spreads each value over a window. The weight is
    /// `[channels, outputs / groups, sizes..]`, as in PyTorch.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let (x, weight) = (Tensor::from_slice(&[1f32, 2.], &[1, 1, 2], &device)?, Tensor::from_slice(&[1f32, 10.], &[1, 1, 2], &device)?);
    /// assert_eq!(x.conv_transpose(&weight, &WindowOptions::default())?.to_vec::<f32>()?, [1., 12., 20.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn conv_transpose(&self, weight: &Self, options: &WindowOptions) -> Result<Self> {
        self.convolve(Role::Transposed, "conv_transpose", weight, options)
    }

    fn convolve(
        &self,
        role: Role,
        op: &'static str,
        weight: &Self,
        options: &WindowOptions,
    ) -> Result<Self> {
        self.check_float(op)?;
        self.check_compatible(op, weight)?;
        let refuse = |reason: String| Err(Error::shapes(op, self.shape(), weight.shape(), reason));
        if !(3..=5).contains(&weight.ndim())
            || !(weight.ndim() - 1..=weight.ndim()).contains(&self.ndim())
        {
            return refuse("they must be [batch, channels, sizes..] and [outputs, inputs, sizes..], with one to three sizes each".into());
        }
        if self.ndim() < weight.ndim() {
            return self.expand_dims(0)?.convolve(role, op, weight, options)?.squeeze(0);
        }
        let (groups, channels, [rows, each]) =
            (options.group_count(), self.shape()[1], [0, 1].map(|axis| weight.shape()[axis]));
        if groups == 0 || !rows.is_multiple_of(groups) {
            return refuse(format!(
                "the weight's first axis cannot be divided into {groups} groups; choose a divisor of {rows}"
            ));
        }
        let taken = if role == Role::Transposed { rows } else { each.saturating_mul(groups) };
        if taken != channels {
            return refuse(format!(
                "with {groups} groups the weight takes {taken} channels, but axis 1 of the input has {channels}; make them equal"
            ));
        }
        let convolution = Convolution {
            op,
            groups,
            slides: options.slides(role, op, self, &weight.shape()[2..])?,
        };
        if role == Role::Transposed {
            convolution.input(self, weight)
        } else {
            convolution.output(self, weight)
        }
    }

    /// `[batch, channels, sizes..]`, padded with zeros. Its channels are neighbours in memory.
    fn channels_last(&self, padding: impl Iterator<Item = (usize, usize)>) -> Result<Self> {
        let widths: Vec<_> = [(0, 0); 2].into_iter().chain(padding).collect();
        self.pad_in_order(&with_last(self.ndim(), 1), &widths, 0)
    }
}

#[derive(Clone)]
struct Convolution {
    op: &'static str,
    groups: usize,
    slides: Vec<Slide>,
}

impl Convolution {
    fn output(&self, x: &Tensor, w: &Tensor) -> Result<Tensor> {
        let (x, w) = (&x.eval()?, &w.eval()?);
        let y = self.correlate(&x.detach(), &w.detach())?.traced_from([x, w]);
        let [first, second] = [self.clone(), self.clone()];
        y.add_gradient(w, [x], move |g, [x]| first.weight(x, g));
        y.add_gradient(x, [w], move |g, [w]| second.input(g, w));
        Ok(y)
    }

    fn input(&self, y: &Tensor, w: &Tensor) -> Result<Tensor> {
        let (y, w) = (&y.eval()?, &w.eval()?);
        let x = self.spread(&y.detach(), &w.detach())?.traced_from([y, w]);
        let [first, second] = [self.clone(), self.clone()];
        x.add_gradient(w, [y], move |g, [y]| first.weight(g, y));
        x.add_gradient(y, [w], move |g, [w]| second.output(g, w));
        Ok(x)
    }

    fn weight(&self, x: &Tensor, y: &Tensor) -> Result<Tensor> {
        let (x, y) = (&x.eval()?, &y.eval()?);
        let windows = self.padded(&x.detach())?;
        let w = self.sum_windows(
            &windows,
            &y.detach().channels_last(self.slides.iter().map(|_| (0, 0)))?,
        )?;
        let w = w.cast(x.dtype()).traced_from([x, y]);
        let [first, second] = [self.clone(), self.clone()];
        w.add_gradient(x, [y], move |g, [y]| first.input(y, g));
        w.add_gradient(y, [x], move |g, [x]| second.output(x, g));
        Ok(w)
    }

    fn padded(&self, x: &Tensor) -> Result<Tensor> {
        x.channels_last(self.slides.iter().map(|slide| slide.padding()))
    }

    /// The output, as a pending product.
    fn correlate(&self, x: &Tensor, w: &Tensor) -> Result<Tensor> {
        let rank = w.ndim();
        let padded_size = |slide: &Slide| slide.input + slide.padding().0 + slide.padding().1;
        let padded: Dims =
            x.shape()[..2].iter().copied().chain(self.slides.iter().map(padded_size)).collect();
        x.device().engine().check_size(x.dtype(), checked_len(self.op, &padded)?)?;
        let sizes = self.slides.iter().map(|slide| slide.output);
        let shape: Dims = [x.shape()[0]].into_iter().chain(sizes).chain([w.shape()[0]]).collect();
        if checked_len(self.op, &shape)? == 0 || x.is_empty() || w.is_empty() {
            return Ok(Tensor::zeros(&shape, x.dtype(), x.device())?.moved(rank - 1, 1));
        }
        let mut x = x.clone();
        let mut w = w.clone();
        if self.groups > 1 && w.shape()[..2] == [self.groups, 1] {
            // The depthwise kernels take neighbouring channels together.
            if x.layout.strides[1] != 1 {
                x = x.channels_last(self.slides.iter().map(|_| (0, 0)))?;
            }
            w = w.moved(0, rank - 1).contiguous()?.moved(rank - 1, 0);
        }
        let kind = ProductKind::Convolution(op::Convolution {
            input: x.stored()?,
            weight: w.stored()?,
            groups: self.groups,
            slides: self.slides.clone(),
        });
        Ok(Product::new(self.op, kind, [&x, &w], None)?.record(&shape).moved(rank - 1, 1))
    }

    /// The weight, from a padded input and an output, in the wide dtype.
    fn sum_windows(&self, x: &Tensor, y: &Tensor) -> Result<Tensor> {
        let ([inputs, outputs], rank) = ([x, y].map(|own| own.shape()[1] / self.groups), x.ndim());
        let mut rows = Vec::new();
        let mut inner =
            vec![PairedAxis::new(x.shape()[0], x.layout.strides[0], y.layout.strides[0])];
        for (axis, slide) in (2..).zip(&self.slides) {
            rows.push(PairedAxis::new(slide.taps, slide.dilation * x.layout.strides[axis], 0));
            inner.push(PairedAxis::new(
                slide.output,
                slide.stride * x.layout.strides[axis],
                y.layout.strides[axis],
            ));
        }
        rows.push(PairedAxis::new(inputs, x.layout.strides[1], 0));
        let group = PairedAxis::new(
            self.groups,
            inputs * x.layout.strides[1],
            outputs * y.layout.strides[1],
        );
        let w = self.contract(
            [x, y],
            [group, PairedAxis::new(outputs, 0, y.layout.strides[1])],
            &rows,
            &inner,
        )?;
        Ok(w.permuted([rank - 1, rank - 2].into_iter().chain(0..rank - 2)))
    }

    /// The input. Elements that lie a stride apart meet the same taps, so each such
    /// phase is a convolution of stride 1, and nothing is multiplied by zeros in between.
    fn spread(&self, y: &Tensor, w: &Tensor) -> Result<Tensor> {
        let rank = y.ndim();
        let channels = self.groups * w.shape()[1];
        let stored: Dims = [y.shape()[0]]
            .into_iter()
            .chain(self.slides.iter().map(|slide| slide.input))
            .chain([channels])
            .collect();
        checked_len(self.op, &stored)?;
        let mut x = Tensor::zeros(&stored, y.dtype(), y.device())?;
        let phases: Vec<_> = self.slides.iter().map(|&slide| Phase::all(slide)).collect();
        if x.is_empty() || y.is_empty() || phases.iter().any(Vec::is_empty) {
            return Ok(x.moved(rank - 1, 1));
        }
        let w = self.flipped_weight(w)?;
        let numbering = Layout::contiguous(&phases.iter().map(Vec::len).collect::<Dims>());
        for number in 0..numbering.len() {
            let mut y = y.clone();
            let mut w = w.clone();
            let mut place = Layout::contiguous(&stored);
            let mut slides = Vec::new();
            for (axis, phases) in phases.iter().enumerate() {
                let phase = phases[number / numbering.strides[axis] % phases.len()];
                let Phase { first_output, mut slide, .. } = phase;
                let skipped = first_output.clamp(0, slide.input as isize) as usize;
                y = y.slice(axis as isize + 2, skipped..)?;
                slide.input -= skipped;
                slide.before = (-first_output).max(0) as usize;
                w = w
                    .slice(axis as isize + 2, phase.first_tap..)?
                    .step_by(axis as isize + 2, phase.tap_step)?;
                place = place
                    .slice(axis + 1, phase.first_input..stored[axis + 1])
                    .step_by(axis + 1, self.slides[axis].stride);
                slides.push(slide);
            }
            let part = Self { slides, ..*self }.correlate(&y, &w)?;
            if part.len() == x.len() {
                return Ok(part);
            }
            x.write_at(&place, &part.moved(1, rank - 1))?;
        }
        Ok(x.moved(rank - 1, 1))
    }

    /// The weight of the convolution from outputs to inputs, whose taps run backwards.
    fn flipped_weight(&self, w: &Tensor) -> Result<Tensor> {
        let outputs = w.shape()[0] / self.groups;
        let inputs = w.shape()[1];
        let taps = &w.shape()[2..];
        let grouped = w.reshape(&[self.groups, outputs, inputs, taps.iter().product()])?;
        let stored = grouped
            .permuted([3, 1, 0, 2])
            .flip(&[0])?
            .reshape(&[taps, &[outputs, self.groups * inputs]].concat())?;
        Ok(stored.permuted([taps.len() + 1, taps.len()].into_iter().chain(0..taps.len())))
    }

    /// To `[rows.., groups * columns]`.
    fn contract(
        &self,
        operands: [&Tensor; 2],
        [group, column]: [PairedAxis; 2],
        rows: &[PairedAxis],
        inner: &[PairedAxis],
    ) -> Result<Tensor> {
        let ([lhs, rhs], device) = (operands, operands[0].device());
        let shape: Dims =
            rows.iter().map(|axis| axis.size).chain([group.size * column.size]).collect();
        if checked_len(self.op, &shape)? == 0 || lhs.is_empty() || rhs.is_empty() {
            return Tensor::zeros(&shape, lhs.dtype().wide(), device);
        }
        device.engine().backend.check_arithmetic(self.op, lhs.dtype())?;
        let views = [&lhs.stored()?, &rhs.stored()?];
        let mut product =
            Contraction::new(views, [group, column], rows, inner, group.is_depthwise(column));
        if !device.engine().supports(Op::Contract(&product)) {
            for view in [&mut product.lhs, &mut product.rhs] {
                let all = Tensor::from_view(
                    view.map(|_| Layout::contiguous(&[view.storage.len])),
                    device,
                );
                view.storage = all
                    .part(0, view.layout.offset..view.layout.offset + view.layout.span())
                    .widened()
                    .stored()?
                    .storage;
                view.layout.offset = 0;
            }
        }
        let what = format_args!("{} {:?} with {:?}", self.op, lhs.shape(), rhs.shape());
        Ok(Tensor::from_storage(
            device.engine().compute(Op::Contract(&product), what)?,
            &shape,
            device,
        ))
    }
}

/// The inputs along one axis that lie a stride apart, as windows over the outputs.
#[derive(Clone, Copy)]
struct Phase {
    first_input: usize,
    /// It may lie in the padding.
    first_output: isize,
    /// Counted backwards.
    first_tap: usize,
    tap_step: usize,
    slide: Slide,
}

impl Phase {
    /// Those that some tap reaches.
    fn all(Slide { input, output, taps, stride, dilation, before }: Slide) -> Vec<Self> {
        let tap_step =
            (1..taps).find(|step| (step * dilation).is_multiple_of(stride)).unwrap_or(taps);
        let phase = |first_tap: usize| {
            let shift = before as isize - ((taps - 1 - first_tap) * dilation) as isize;
            let first_input = (-shift).rem_euclid(stride as isize) as usize;
            let slide = Slide {
                input: output,
                output: input.checked_sub(first_input + 1)? / stride + 1,
                taps: (taps - first_tap).div_ceil(tap_step),
                stride: 1,
                dilation: tap_step * dilation / stride,
                before: 0,
            };
            Some(Self {
                first_input,
                first_output: (first_input as isize + shift) / stride as isize,
                first_tap,
                tap_step,
                slide,
            })
        };
        (0..tap_step).filter_map(phase).collect()
    }
}
