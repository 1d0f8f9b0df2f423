//! The user's API: a file for each topic.

mod absent;
mod attention;
mod broadcast;
mod budget;
mod checks;
mod complex;
mod conv;
mod convert;
mod create;
mod derivatives;
mod display;
mod distribution;
mod einsum;
mod elementwise;
mod evaluate;
mod fusion;
mod gather;
mod graph;
mod identity;
mod index;
mod indices;
mod integer;
mod interop;
mod join;
mod loss;
mod mask;
mod matmul;
mod memory;
mod nextafter;
mod normalize;
mod operand;
mod operators;
mod pad;
mod pool;
mod product;
mod queue;
mod random;
mod reading;
mod reduce;
mod region;
mod resize;
mod scan;
mod scatter;
#[cfg(feature = "serde")]
mod serialize;
mod sets;
mod shape;
mod sort;
mod special;
mod statistics;
mod subscript;
pub(crate) mod trace;
mod vector_products;
mod view;
mod window;

use std::sync::Arc;

pub use self::{
    attention::AttentionOptions, broadcast::Indexing, operand::Operand, pad::PadMode,
    queue::Profiling, reading::Reading, region::Region, sets::Unique, sort::Side,
    subscript::Subscript, window::WindowOptions,
};
pub(crate) use self::{checks::Gate, identity::Identity};
use self::{graph::Node, trace::Marks};
use crate::{
    DType, Device, Error, Result,
    layout::{Dims, Layout, MAX_ELEMENTS, MAX_RANK, element_count},
    op::View,
    storage::{HostBuffer, Storage},
};

/// An n-dimensional array of one [`DType`] on one [`Device`].
///
/// It is cheap to clone. Only calls that take `&mut`, such as [`assign`](Self::assign), change its
/// values, and its clones and views keep theirs. Operations follow NumPy, but never promote a dtype.
///
/// ```
/// use anygpu::{Device, Tensor};
///
/// let x = Tensor::from_vec(vec![1f32, 2., 3., 4.], &[2, 2], &Device::auto())?;
/// let y = (x.matmul(&x)? - 10.0).relu();
/// assert_eq!(y.to_vec::<f32>()?, [0., 0., 5., 12.]);
/// # Ok::<(), anygpu::Error>(())
/// ```
///
/// # Evaluation
///
/// Elementwise work is recorded, and a whole chain runs as one kernel when its values are needed:
/// by a read, [`eval`](Self::eval), [`to`](Self::to), or any operation that is neither elementwise
/// nor a view. Those are queued at once, apart from a matrix product or a convolution. That waits for the
/// elementwise work after it, which then runs in the same kernel. It is queued when its values are
/// needed, at the thread's next product, by [`Device::sync`], or when it is dropped.
///
/// # Panics
///
/// Elementwise operators and methods panic at the caller's line on shapes, dtypes or devices that
/// do not fit. Each has a `try_` twin that returns the error. Nothing a device does causes a panic.
#[derive(Clone)]
pub struct Tensor {
    node: Arc<Node>,
    /// Within the node's values.
    layout: Layout,
    marks: Marks,
}

impl Tensor {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.layout.rank()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether some axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.node.dtype
    }

    /// Where the values are, and where operations on them run.
    pub fn device(&self) -> &Device {
        &self.node.device
    }

    /// Queues this tensor's pending work now, and returns the tensor. [`Device::sync`] waits for it.
    pub fn eval(&self) -> Result<Self> {
        self.device().engine().health()?;
        self.node.evaluate().map(|_| self.clone())
    }

    /// The same values on another device, or this tensor if it is there already.
    pub fn to(&self, device: &Device) -> Result<Self> {
        let values = self.needs_transfer(device)?.then(|| self.to_host()).transpose();
        self.transferred(values.map_err(|error| error.with_async_form("to_async"))?, device)
    }

    /// As [`to`](Self::to), on every target.
    pub async fn to_async(&self, device: &Device) -> Result<Self> {
        let values =
            if self.needs_transfer(device)? { Some(self.to_host_async().await?) } else { None };
        self.transferred(values, device)
    }

    fn needs_transfer(&self, device: &Device) -> Result<bool> {
        if self.device() == device {
            return Ok(false);
        }
        device.engine().check_size(self.dtype(), self.len()).map(|()| !self.is_absent())
    }

    fn transferred(&self, values: Option<HostBuffer>, device: &Device) -> Result<Self> {
        let moved = match values {
            Some(values) => Self::from_host(values, self.shape(), device)?,
            None if self.device() == device => return Ok(self.clone()),
            None => Self::absent(self.shape(), self.dtype(), device),
        };
        let source = self.device().clone();
        Ok(moved.with_gradient(self, [], move |g, []| g.to(&source)))
    }

    pub(crate) fn from_view(view: View, device: &Device) -> Self {
        Self {
            node: Node::stored(view.storage, device),
            layout: view.layout,
            marks: Marks::default(),
        }
    }

    pub(crate) fn from_storage(storage: Storage, shape: &[usize], device: &Device) -> Self {
        Self::from_view(
            View { storage: Arc::new(storage), layout: Layout::contiguous(shape) },
            device,
        )
    }

    /// The values, computed if they are pending.
    pub(crate) fn stored(&self) -> Result<View> {
        self.check_untraced()?;
        self.check_real("this operation")?;
        Ok(View { storage: self.node.evaluate()?.clone(), layout: self.layout.clone() })
    }

    /// Storage that holds just this tensor's values, in row-major order, and that nothing else sees.
    /// Complex numbers are there as their parts.
    pub(crate) fn storage_mut(&mut self) -> Result<&mut Storage> {
        if !self.covers(self.node.evaluate()?) || self.is_shared() {
            let copy = self.detach().fresh_copy()?;
            *self = Self { marks: std::mem::take(&mut self.marks), ..copy };
        }
        Ok(Node::unshared_storage(&mut self.node).expect("nothing else has seen the copy"))
    }

    /// Whether this is all of its storage, in row-major order.
    fn covers(&self, storage: &Storage) -> bool {
        self.layout.as_range() == Some(0..storage.bytes() as usize / self.dtype().size())
    }

    /// Whether something else may see its stored values.
    fn is_shared(&mut self) -> bool {
        Node::unshared_storage(&mut self.node).is_none()
    }

    /// It is not traced.
    #[inline]
    fn with_layout(&self, layout: Layout) -> Self {
        Self { node: self.node.clone(), layout, marks: Marks::default() }
    }

    /// Resolves an axis that may count from the end, among `rank` of them.
    fn axis_among(&self, op: &'static str, axis: isize, rank: usize) -> Result<usize> {
        let resolved = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
        resolved.filter(|&axis| axis < rank).ok_or_else(|| {
            let choices = if rank == 0 {
                "there are none".into()
            } else {
                format!("use -{rank} to {}", rank - 1)
            };
            Error::shape(op, self.shape(), format!("axis {axis} is out of range; {choices}"))
        })
    }

    pub(crate) fn axis(&self, op: &'static str, axis: isize) -> Result<usize> {
        self.axis_among(op, axis, self.ndim())
    }

    /// Resolves axes, none of which may come twice.
    pub(crate) fn axes(&self, op: &'static str, axes: &[isize]) -> Result<Dims> {
        let mut resolved = Dims::new();
        for &axis in axes {
            resolved.push(self.axis(op, axis)?);
        }
        match (1..resolved.len()).find(|&at| resolved[..at].contains(&resolved[at])) {
            Some(at) => Err(Error::shape(
                op,
                self.shape(),
                format!("axes {axes:?} name axis {} twice; name it once", resolved[at]),
            )),
            None => Ok(resolved),
        }
    }

    /// Refuses an operand with another device or dtype.
    pub(crate) fn check_compatible(&self, op: &'static str, other: &Self) -> Result<()> {
        self.device().check_same(other.device(), op)?;
        if self.dtype() != other.dtype() {
            return Err(Error::dtypes(op, self.dtype(), other.dtype()));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn check_real(&self, op: &'static str) -> Result<()> {
        if self.dtype().is_complex() {
            let reason = "it needs real numbers; take `real()`, `imag()` or `abs()`";
            return Err(Error::dtype(op, self.dtype(), reason));
        }
        Ok(())
    }

    pub(crate) fn check_float(&self, op: &'static str) -> Result<()> {
        self.check_real(op).and_then(|()| self.check_inexact(op))
    }

    pub(crate) fn check_inexact(&self, op: &'static str) -> Result<()> {
        if !self.dtype().is_inexact() {
            return Err(Error::dtype(
                op,
                self.dtype(),
                "it needs floats; convert with `cast(DType::F32)`",
            ));
        }
        Ok(())
    }

    pub(crate) fn check_integer(&self, op: &'static str) -> Result<()> {
        if !self.dtype().is_integer() {
            return Err(Error::dtype(
                op,
                self.dtype(),
                "it needs integers; convert with `cast(DType::I64)`",
            ));
        }
        Ok(())
    }

    fn check_number(&self, op: &'static str) -> Result<()> {
        if self.dtype() == DType::Bool {
            return Err(Error::dtype(
                op,
                DType::Bool,
                "it needs numbers; convert with `cast(DType::I32)`",
            ));
        }
        Ok(())
    }
}

/// The number of elements in a shape, unless it overflows.
pub(crate) fn checked_len(op: &'static str, shape: &[usize]) -> Result<usize> {
    element_count(shape).ok_or_else(|| {
        let reason =
            format!("it is past the limit of {MAX_ELEMENTS} elements or of {MAX_RANK} axes");
        Error::shape(op, &shape[..shape.len().min(MAX_RANK + 1)], reason)
    })
}
