//! Softmax and the norms.

use super::Tensor;
use crate::{
    DType, Error, Result,
    layout::{Layout, with_last},
    op::{Chain, Normalization, Normalize, Op, Primitive, Reduction},
};

impl Tensor {
    /// `exp(x) / sum(exp(x))` along an axis, without overflow.
    ///
    /// ```
    /// use anygpu::{Device, Tensor};
    ///
    /// let x = Tensor::from_vec(vec![1000f32, 1000.], &[2], &Device::auto())?;
    /// assert_eq!(x.softmax(-1)?.to_vec::<f32>()?, [0.5, 0.5]);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn softmax(&self, axis: isize) -> Result<Self> {
        self.normalize(Normalization::Softmax, axis, None, None)
    }

    /// The logarithm of [`softmax`](Self::softmax), without underflow.
    pub fn log_softmax(&self, axis: isize) -> Result<Self> {
        self.normalize(Normalization::LogSoftmax, axis, None, None)
    }

    /// `(x - mean) / sqrt(variance + epsilon)` along an axis, with no scale or bias.
    pub fn layer_norm(&self, axis: isize, epsilon: f64) -> Result<Self> {
        self.normalize(Normalization::Layer { epsilon }, axis, None, None)
    }

    /// [`layer_norm`](Self::layer_norm) along the last axis, times `gain`, plus `bias`. Those are
    /// vectors as long as that axis.
    ///
    /// ```
    /// use anygpu::{Device, Tensor};
    ///
    /// let vector = |values: [f32; 2]| Tensor::from_vec(values.to_vec(), &[2], &Device::auto());
    /// let y = vector([1., 5.])?.layer_norm_affine(&vector([2., 3.])?, &vector([10., 10.])?, 0.0)?;
    /// assert_eq!(y.round().to_vec::<f32>()?, [8., 13.]);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn layer_norm_affine(&self, gain: &Self, bias: &Self, epsilon: f64) -> Result<Self> {
        self.check_row_vector("layer_norm_affine", "gain", gain)?;
        self.check_row_vector("layer_norm_affine", "bias", bias)?;
        self.normalize(Normalization::Layer { epsilon }, -1, Some(gain), Some(bias))
    }

    /// `x / sqrt(mean(x * x) + epsilon) * gain` along the last axis, which `gain` is as long as.
    ///
    /// ```
    /// use anygpu::{Device, Tensor};
    ///
    /// let vector = |values: [f32; 2]| Tensor::from_vec(values.to_vec(), &[2], &Device::auto());
    /// let y = vector([1., -7.])?.rms_norm(&vector([5., 10.])?, 0.0)?;
    /// assert_eq!(y.round().to_vec::<f32>()?, [1., -14.]);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn rms_norm(&self, gain: &Self, epsilon: f64) -> Result<Self> {
        self.check_row_vector("rms_norm", "gain", gain)?;
        self.normalize(Normalization::Rms { epsilon }, -1, Some(gain), None)
    }

    fn check_row_vector(&self, op: &'static str, role: &str, vector: &Self) -> Result<()> {
        self.check_compatible(op, vector)?;
        let columns = self.shape()[self.axis(op, -1)?];
        if vector.shape() != [columns] {
            let reason =
                format!("the {role} needs a value for each column; give it shape [{columns}]");
            return Err(Error::shapes(op, self.shape(), vector.shape(), reason));
        }
        Ok(())
    }

    fn normalize(
        &self,
        normalization: Normalization,
        axis: isize,
        gain: Option<&Self>,
        bias: Option<&Self>,
    ) -> Result<Self> {
        let name = normalization.name();
        let engine = self.device().engine();
        self.check_float(name)?;
        let axis = self.axis(name, axis)?;
        engine.check_size(self.dtype(), self.len())?;
        if self.is_empty() {
            return self.eval();
        }
        if [self].into_iter().chain(gain).chain(bias).any(Self::is_traced) {
            return self.normalize_traced(normalization, axis, gain, bias);
        }
        if matches!(normalization, Normalization::Layer { .. } | Normalization::Rms { .. }) {
            // A norm's input is usually a residual, which is needed again.
            self.eval_if_epilogue()?;
        }
        let affine = [(Primitive::Mul, gain), (Primitive::Add, bias)];
        let mut epilogue = Chain::root(self.shape(), self.dtype().wide());
        for (primitive, vector) in affine {
            if let Some(vector) = vector {
                let rows = vector.broadcast_to(self.shape())?.stored()?;
                epilogue = epilogue.then(primitive, |chain| chain.push_view(rows));
            }
        }
        let epilogue = epilogue.cast(self.dtype());
        let normalized = self.try_with_chain(|mut chain| {
            let order = with_last(self.ndim(), axis);
            let mut place = Layout::contiguous(self.shape()).select_axes(order.iter().copied());
            chain.permute(&order);
            chain.coalesce_leading(&mut place, 1);
            let op = Normalize { chain, normalization, place };
            let what = format_args!("{name}{} {:?}", op.chain.as_operand(), self.shape());
            engine.try_compute(Op::Normalize(&op).then(&epilogue), what)
        })?;
        if let Some(storage) = normalized {
            return Ok(Self::from_storage(storage, self.shape(), self.device()));
        }
        let mut result = self.eval()?.normalize_by_definition(normalization, axis)?;
        for (primitive, vector) in affine {
            if let Some(vector) = vector {
                result = result.combine(primitive, vector.widened())?;
            }
        }
        Ok(result.cast(self.dtype()))
    }

    fn normalize_traced(
        &self,
        normalization: Normalization,
        axis: usize,
        gain: Option<&Self>,
        bias: Option<&Self>,
    ) -> Result<Self> {
        let (axis, [plain_gain, plain_bias]) =
            (axis as isize, [gain, bias].map(|x| x.map(Self::detach)));
        let normalize = |x: &Self| {
            x.detach().normalize(normalization, axis, plain_gain.as_ref(), plain_bias.as_ref())
        };
        let (Normalization::Layer { epsilon } | Normalization::Rms { epsilon }) = normalization
        else {
            let y = normalize(self)?.traced_from([self]);
            y.add_gradient(self, [&y], move |g, [y]| {
                let (g, y) = (g.eval()?, y.eval()?);
                Ok(match normalization {
                    Normalization::Softmax => {
                        (g.widened() - (g.widened() * y.widened()).sum_keepdims(&[axis])?)
                            * y.widened()
                    }
                    _ => g.widened() - y.widened().exp() * g.widened().sum_keepdims(&[axis])?,
                })
            });
            return Ok(y);
        };
        let y = normalize(&self.eval()?)?.traced_from([self].into_iter().chain(gain).chain(bias));
        let one = self.coerce(normalization.name(), 1)?;
        let gain = gain.unwrap_or(&one);
        let bias = bias.unwrap_or(&one);
        y.add_rule(&[self, gain, bias], [self, gain], move |g, [x, gain], totals| {
            let g = g.eval()?;
            let plain = x.widened().normalize(normalization, axis, None, None)?;
            let mean = |x: Self| x.mean_keepdims(&[axis]);
            totals.add(0, || {
                let inner = || g.widened() * gain.widened();
                let mut change = inner() - &plain * mean(inner() * &plain)?;
                let mut deviations = x.widened();
                if matches!(normalization, Normalization::Layer { .. }) {
                    (change, deviations) =
                        (change - mean(inner())?, deviations - mean(x.widened())?);
                }
                Ok(change * (mean(&deviations * &deviations)? + epsilon).rsqrt())
            })?;
            totals.add(1, || Ok(g.widened() * &plain))?;
            totals.add(2, || Ok(g.clone()))
        });
        Ok(y)
    }

    /// In the wide dtype. Each pass spells out its input anew: sharing one pending tensor would make
    /// the second pass store it, and computing it again is cheaper than the memory traffic.
    fn normalize_by_definition(&self, normalization: Normalization, axis: usize) -> Result<Self> {
        let name = normalization.name();
        let wide = self.dtype().wide();
        let reduce = |x: Self, reduction| x.reduce(name, reduction, &[axis], wide)?.eval();
        let (Normalization::Layer { epsilon } | Normalization::Rms { epsilon }) = normalization
        else {
            let greatest = reduce(self.clone(), Reduction::Max)?;
            let shifted = || self.widened() - &greatest;
            let total = reduce(shifted().exp(), Reduction::Sum)?;
            return Ok(match normalization {
                Normalization::Softmax => shifted().exp() * (1f64 / total),
                _ => shifted() - total.log(),
            });
        };
        // Rows whose squares could leave the dtype's range are scaled by a power of two, exactly.
        let step = 2f64.powi(if wide == DType::F64 { 700 } else { 80 });
        let size = reduce(self.abs(), Reduction::Max)?.maximum(epsilon.abs().sqrt());
        let unit = size.greater(step.sqrt()).select(1.0 / step, size.coerce(name, 1.0)?);
        let unit = size.less(1.0 / step.sqrt()).select(step, unit).eval()?;
        // Stored, so that fast maths cannot square the values first and scale them afterwards.
        let scaled = (self.widened() * &unit).eval()?;
        let scaled_epsilon = (&unit * epsilon).eval()?;
        let mean = |x: Self| x.mean_keepdims(&[axis as isize])?.eval();
        // A rounded mean is a good origin. What remains of the true one is then small, and exact.
        let mut means = Vec::new();
        let deviation = |means: &[Self]| means.iter().fold(scaled.clone(), |x, by| x - by);
        while matches!(normalization, Normalization::Layer { .. }) && means.len() < 2 {
            means.push(mean(deviation(&means))?);
        }
        let squared = deviation(&means);
        // However it was scaled, a positive epsilon keeps a constant row from dividing by zero.
        let least = if epsilon > 0.0 { step.powf(-1.5) } else { f64::NEG_INFINITY };
        let variance = mean(&squared * &squared)? + (scaled_epsilon * &unit).maximum(least);
        Ok(deviation(&means) * (1f64 / variance.sqrt()))
    }
}
