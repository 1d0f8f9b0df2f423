//! The matrix product, and a linear layer.

use super::{
    Tensor, checked_len, complex,
    product::{Product, ProductKind},
};
use crate::{
    Error, Result,
    layout::{MAX_ELEMENTS, broadcast_shapes, joined},
    op::{Matmul, Op},
};

impl Tensor {
    /// The matrix product, by NumPy's rules.
    ///
    /// The last two axes are the matrices, and the others broadcast. A vector counts as a row on
    /// the left and as a column on the right. Transposed and sliced operands are read in place.
    ///
    /// ```
    /// use anygpu::{Device, Tensor};
    ///
    /// let x = Tensor::from_vec(vec![1f32, 2., 3., 4., 5., 6.], &[2, 3], &Device::auto())?;
    /// assert_eq!(x.matmul(&x.t())?.to_vec::<f32>()?, [14., 32., 32., 77.]);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        self.multiply(other, None)
    }

    /// `x @ weight.T + bias`, as PyTorch's `linear`: the weight is `[outputs, inputs]`, and the bias
    /// `[outputs]`. The last axis of `x` holds the inputs.
    ///
    /// ```
    /// use anygpu::{Device, Tensor};
    ///
    /// let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1f32, 2.], &[1, 2], &device)?;
    /// let weight = Tensor::from_vec(vec![1f32, 0., 0., 1., 1., 1.], &[3, 2], &device)?;
    /// let bias = Tensor::full(&[3], 10f32, &device)?;
    /// assert_eq!(x.linear(&weight, Some(&bias))?.to_vec::<f32>()?, [11., 12., 13.]);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn linear(&self, weight: &Self, bias: Option<&Self>) -> Result<Self> {
        self.check_number("linear")?;
        self.check_compatible("linear", weight)?;
        let inputs = self.shape()[self.axis("linear", -1)?];
        if weight.ndim() != 2 || weight.shape()[1] != inputs {
            let reason = format!(
                "the weight must be [outputs, {inputs}]; if it is stored the other way, pass `weight.t()`"
            );
            return Err(Error::shapes("linear", self.shape(), weight.shape(), reason));
        }
        if let Some(bias) = bias {
            self.check_compatible("linear", bias)?;
            let outputs = weight.shape()[0];
            if bias.shape() != [outputs] {
                let reason =
                    format!("the bias needs a value for each output; give it shape [{outputs}]");
                return Err(Error::shapes("linear", weight.shape(), bias.shape(), reason));
            }
        }
        self.multiply(&weight.t(), bias)
    }

    fn multiply(&self, other: &Self, bias: Option<&Self>) -> Result<Self> {
        self.check_compatible("matmul", other)?;
        let mismatch =
            |reason: String| Error::shapes("matmul", self.shape(), other.shape(), reason);
        if self.ndim() == 0 || other.ndim() == 0 {
            return Err(mismatch("each needs at least one axis; use `*` to scale".into()));
        }
        let lhs = if self.ndim() == 1 { &self.expand_dims(0)? } else { self };
        let rhs = if other.ndim() == 1 { &other.expand_dims(1)? } else { other };
        let ([lhs_batch @ .., m, k], [rhs_batch @ .., rows, n]) = (lhs.shape(), rhs.shape()) else {
            unreachable!("both are matrices now")
        };
        if k != rows {
            return Err(mismatch(format!(
                "the left has {k} columns but the right has {rows} rows; transpose, swap or reshape one"
            )));
        }
        let batch = broadcast_shapes(lhs_batch, rhs_batch)
            .ok_or_else(|| mismatch(format!("batch axes {lhs_batch:?} and {rhs_batch:?} do not broadcast; make each pair equal, or one of them 1")))?;
        let batched = |sizes: &[usize]| joined([&batch, sizes]);
        let shape = batched(&[*m, *n]);
        let product = match multiplications(checked_len("matmul", &shape)?, &batch, [*m, *k, *n])? {
            0 => {
                Self::zeros(&shape, self.dtype(), self.device())?.flat_in(&[self, other]).plus(bias)
            }
            _ if self.dtype().is_complex() => complex::matmul(lhs, rhs)?.plus(bias),
            _ => {
                let plain = |x: &Self, sizes: [usize; 2]| {
                    x.with_layout(x.layout.broadcast(&batched(&sizes)).expect("the batches fit"))
                };
                let (plain_lhs, plain_rhs) = (plain(lhs, [*m, *k]), plain(rhs, [*k, *n]));
                let plain_bias = bias.map(Self::detach);
                let product =
                    plain_lhs.multiply_batches(&plain_rhs, plain_bias.as_ref(), &shape)?;
                product.trace_product(lhs, rhs, bias)
            }
        };
        Ok(match (self.ndim(), other.ndim()) {
            (1, 1) => product.without_axes(&[0, 1]),
            (1, _) => product.without_axes(&[batch.len()]),
            (_, 1) => product.without_axes(&[batch.len() + 1]),
            _ => product,
        })
    }

    /// The operands have equal batch axes, and are not empty.
    fn multiply_batches(&self, other: &Self, bias: Option<&Self>, shape: &[usize]) -> Result<Self> {
        let engine = self.device().engine();
        let device = self.device();
        engine.check_size(self.dtype(), shape.iter().product())?;
        let matmul = Matmul::new(self.stored()?, other.stored()?);
        if engine.supports(Op::Matmul(&matmul)) {
            let name = if bias.is_some() { "linear" } else { "matmul" };
            let bias = bias.map(|bias| bias.broadcast_to(shape)?.stored()).transpose()?;
            return Ok(
                Product::new(name, ProductKind::Matmul(matmul), [self, other], bias)?.record(shape)
            );
        }
        if matmul.size().multiplications() > MAX_ELEMENTS as u64 {
            return self.multiply_halves(other, bias, shape);
        }
        let (terms, reduction) = matmul.terms();
        let k = terms.shape.len() - 2;
        let what = format_args!("matmul {:?} x {:?}", self.shape(), other.shape());
        let dtype = if bias.is_some() { self.dtype().wide() } else { self.dtype() };
        let sums = engine.reduce(terms, reduction, &[k], |sums| sums.cast(dtype), what)?;
        let sums = Self::from_view(sums, device).reshape(shape)?;
        Ok(sums.plus(bias.map(Self::widened).as_ref()).cast(self.dtype()))
    }

    /// Where `usize` has 32 bits, the terms may be too many for one shape.
    fn multiply_halves(&self, other: &Self, bias: Option<&Self>, shape: &[usize]) -> Result<Self> {
        let last = shape.len() - 1;
        let axis = (0..=last).max_by_key(|&axis| shape[axis]).unwrap_or(last);
        let middle = shape[axis] / 2;
        let half = |range: std::ops::Range<usize>| {
            let part =
                |x: &Self, has_axis| if has_axis { x.part(axis, range.clone()) } else { x.clone() };
            let mut own = shape.to_vec();
            own[axis] = range.len();
            part(self, axis != last).multiply_batches(&part(other, axis != last - 1), None, &own)
        };
        Ok(Self::concatenate(&[half(0..middle)?, half(middle..shape[axis])?], axis as isize)?
            .plus(bias))
    }

    fn trace_product(self, lhs: &Self, rhs: &Self, bias: Option<&Self>) -> Self {
        let product = self.traced_from([lhs, rhs].into_iter().chain(bias));
        if !product.is_traced() {
            return product;
        }
        let [left, right] = [lhs, rhs].map(|x| Factor {
            is_shared: x.ndim() == 2,
            is_transposed: x.layout.strides[x.ndim() - 2] < x.layout.strides[x.ndim() - 1],
        });
        product.add_gradient(lhs, [rhs], move |g, [rhs]| left.gradient(&g.t(), &rhs.t()));
        product.add_gradient(rhs, [lhs], move |g, [lhs]| right.gradient(lhs, g));
        if let Some(bias) = bias {
            product.add_gradient(bias, [], |g, []| Ok(g.clone()));
        }
        product
    }

    fn plus(self, bias: Option<&Self>) -> Self {
        match bias {
            Some(bias) => self + bias,
            None => self,
        }
    }
}

/// How an operand of a product lies, which its gradient follows.
#[derive(Clone, Copy)]
struct Factor {
    /// Whether one matrix serves every batch.
    is_shared: bool,
    is_transposed: bool,
}

impl Factor {
    /// `a.t() x b`. For a shared matrix the batches are one long inner axis, and not a product each.
    fn gradient(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let rows = |x: &Tensor| if self.is_shared { x.flatten_axes(0, -2) } else { Ok(x.clone()) };
        let (a, b) = (rows(a)?, rows(b)?);
        if self.is_transposed { Ok(b.t().matmul(&a)?.t()) } else { a.t().matmul(&b) }
    }
}

/// Of a product with so many results, unless it is past the limit. They may be more than a `usize` counts.
fn multiplications(results: usize, batch: &[usize], [m, k, n]: [usize; 3]) -> Result<u64> {
    const MOST: u64 = i64::MAX as u64 / 8;
    let operand =
        batch.iter().chain([&m.max(n), &k]).try_fold(1usize, |all, &size| all.checked_mul(size));
    let count =
        (results as u64).checked_mul(k as u64).filter(|&count| count <= MOST && operand.is_some());
    count.ok_or_else(|| {
        let reason = format!("it is past the limit of {MOST} multiplications, or an operand broadcasts past a `usize`");
        Error::shape("matmul", &joined([batch, &[m, k, n]]), reason)
    })
}
