//! Convolution.
//!
//! An input `x`, a weight `w` and an output `y` form one sum of products. Each is computed from the
//! other two by a contraction over a view of windows, and each is a gradient of the other two.

use super::{
    Tensor, WindowOptions, checked_len,
    window::{Role, Slide},
};
use crate::{
    Error, Result,
    layout::{Dims, Layout, with_last},
    op::{Contraction, Op, PairedAxis},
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
        self.check_alike(op, weight)?;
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

fn paired(size: usize, lhs: usize, rhs: usize) -> PairedAxis {
    PairedAxis { size, strides: [lhs, rhs] }
}

impl Convolution {
    fn output(&self, x: &Tensor, w: &Tensor) -> Result<Tensor> {
        let (x, w) = (&x.eval()?, &w.eval()?);
        let y = self
            .correlate(&self.padded(&x.detach())?, &w.detach())?
            .cast(x.dtype())
            .traced_from([x, w]);
        let [first, second] = [self.clone(), self.clone()];
        y.add_gradient(w, [x], move |g, [x]| first.weight(x, g));
        y.add_gradient(x, [w], move |g, [w]| second.input(g, w));
        Ok(y)
    }

    fn input(&self, y: &Tensor, w: &Tensor) -> Result<Tensor> {
        let (y, w) = (&y.eval()?, &w.eval()?);
        let x = self.spread(&y.detach(), &w.detach())?.cast(y.dtype()).traced_from([y, w]);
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

    /// The output, from a padded input, in the wide dtype.
    fn correlate(&self, x: &Tensor, w: &Tensor) -> Result<Tensor> {
        let (outputs, inputs, rank) = (w.shape()[0] / self.groups, w.shape()[1], w.ndim());
        let is_depthwise = self.groups > 1 && outputs * inputs == 1;
        let w = &if is_depthwise {
            w.moved(0, rank - 1).contiguous()?.moved(rank - 1, 0)
        } else {
            w.clone()
        };
        let (mut rows, mut inner) =
            (vec![paired(x.shape()[0], x.layout.strides[0], 0)], Vec::new());
        for (axis, slide) in (2..).zip(&self.slides) {
            rows.push(paired(slide.output, slide.stride * x.layout.strides[axis], 0));
            inner.push(paired(
                slide.taps,
                slide.dilation * x.layout.strides[axis],
                w.layout.strides[axis],
            ));
        }
        inner.push(paired(inputs, x.layout.strides[1], w.layout.strides[1]));
        let group =
            paired(self.groups, inputs * x.layout.strides[1], outputs * w.layout.strides[0]);
        Ok(self
            .contract([x, w], [group, paired(outputs, 0, w.layout.strides[0])], &rows, &inner)?
            .moved(rank - 1, 1))
    }

    /// The weight, from a padded input and an output, in the wide dtype.
    fn sum_windows(&self, x: &Tensor, y: &Tensor) -> Result<Tensor> {
        let ([inputs, outputs], rank) = ([x, y].map(|own| own.shape()[1] / self.groups), x.ndim());
        let (mut rows, mut inner) =
            (Vec::new(), vec![paired(x.shape()[0], x.layout.strides[0], y.layout.strides[0])]);
        for (axis, slide) in (2..).zip(&self.slides) {
            rows.push(paired(slide.taps, slide.dilation * x.layout.strides[axis], 0));
            inner.push(paired(
                slide.output,
                slide.stride * x.layout.strides[axis],
                y.layout.strides[axis],
            ));
        }
        rows.push(paired(inputs, x.layout.strides[1], 0));
        let group =
            paired(self.groups, inputs * x.layout.strides[1], outputs * y.layout.strides[1]);
        let w =
            self.contract([x, y], [group, paired(outputs, 0, y.layout.strides[1])], &rows, &inner)?;
        Ok(w.permuted([rank - 1, rank - 2].into_iter().chain(0..rank - 2)))
    }

    /// The input, in the wide dtype. Elements that lie a stride apart meet the same taps, so each such
    /// phase is a convolution of stride 1, and nothing is multiplied by zeros in between.
    fn spread(&self, y: &Tensor, w: &Tensor) -> Result<Tensor> {
        let (rank, channels) = (y.ndim(), self.groups * w.shape()[1]);
        let stored: Dims = [y.shape()[0]]
            .into_iter()
            .chain(self.slides.iter().map(|slide| slide.input))
            .chain([channels])
            .collect();
        checked_len(self.op, &stored)?;
        let mut x = Tensor::zeros(&stored, y.dtype().wide(), y.device())?;
        let phases: Vec<_> = self.slides.iter().map(|&slide| Phase::all(slide)).collect();
        if x.is_empty() || y.is_empty() || phases.iter().any(Vec::is_empty) {
            return Ok(x.moved(rank - 1, 1));
        }
        let padding: Vec<_> = self
            .slides
            .iter()
            .zip(&phases)
            .map(|(slide, phases)| Phase::padding(phases, slide.output))
            .collect();
        let (y, w) = (y.channels_last(padding.iter().copied())?, self.turned(w)?);
        let numbering = Layout::contiguous(&phases.iter().map(Vec::len).collect::<Dims>());
        for number in 0..numbering.len() {
            let (mut y, mut w, mut place, mut slides) =
                (y.clone(), w.clone(), Layout::contiguous(&stored), Vec::new());
            for (axis, phases) in phases.iter().enumerate() {
                let phase = phases[number / numbering.strides[axis] % phases.len()];
                y = y.slice(
                    axis as isize + 2,
                    padding[axis].0.wrapping_add_signed(phase.first_output)..,
                )?;
                w = w
                    .slice(axis as isize + 2, phase.first_tap..)?
                    .step_by(axis as isize + 2, phase.tap_step)?;
                place = place
                    .slice(axis + 1, phase.first_input..stored[axis + 1])
                    .step_by(axis + 1, self.slides[axis].stride);
                slides.push(phase.slide);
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
    fn turned(&self, w: &Tensor) -> Result<Tensor> {
        let (outputs, inputs, taps) = (w.shape()[0] / self.groups, w.shape()[1], &w.shape()[2..]);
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
        let mut product =
            Contraction::new([&lhs.stored()?, &rhs.stored()?], [group, column], rows, inner);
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

    /// What the outputs need, for all the phases.
    fn padding(phases: &[Self], outputs: usize) -> (usize, usize) {
        phases.iter().fold((0, 0), |(before, after), Self { first_output, slide, .. }| {
            let end = first_output + (slide.output + (slide.taps - 1) * slide.dilation) as isize;
            (
                before.max((-first_output).max(0) as usize),
                after.max((end - outputs as isize).max(0) as usize),
            )
        })
    }
}
