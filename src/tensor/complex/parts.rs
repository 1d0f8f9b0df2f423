//! Between a complex tensor and real ones: its two parts, or both interleaved.

use std::sync::Arc;

use crate::{
    DType, Device, Result, Tensor,
    layout::Layout,
    op::{Action, Interleave, Op, Primitive, StepList},
    storage::Storage,
    tensor::{
        evaluate::operand_chain,
        graph::{Edge, Node, Operands, Source, State},
    },
};

impl Tensor {
    /// Of f32 or f64 parts with one shape. They stay pending, and are interleaved when they have to be stored.
    pub(crate) fn from_parts(real: Self, imaginary: Self) -> Self {
        let dtype = real.dtype().complex().expect("the parts are f32 or f64");
        let parts = Source::Parts(Box::new([real.detach(), imaginary.detach()]));
        let z = Self::pending(parts, real.shape(), dtype, real.device());
        let z = z.traced_from([&real, &imaginary]);
        z.add_gradient(&real, [], |g, []| Ok(g.real()));
        z.add_gradient(&imaginary, [], |g, []| Ok(g.imag()));
        z
    }

    /// As [`Self::from_storage`]. For a complex dtype the storage has the parts.
    pub(crate) fn from_storage_of(
        dtype: DType,
        storage: Storage,
        shape: &[usize],
        device: &Device,
    ) -> Self {
        let reals = Self::from_storage(storage, shape, device);
        Self { node: reals.node.regrouped(dtype).expect("it is stored"), ..reals }
    }

    pub(super) fn untraced_parts(&self) -> [Self; 2] {
        let dtype = self.dtype().real();
        let State::Pending(pending) = self.node.state() else {
            let both = self.stored_parts().expect("it is stored");
            return [0, 1].map(|part| both.last_axis_entry(part));
        };
        let constant =
            |bits| Self::pending(Source::Constant(bits), self.shape(), dtype, self.device());
        match &pending.source {
            Source::Parts(parts) => parts.each_ref().map(|part| match part.is_known_zero() {
                true => constant(0),
                false => part.seen_through(&self.layout),
            }),
            &Source::Constant(bits) => [constant(bits), constant(0)],
            _ => unreachable!("complex work is recorded on the parts"),
        }
    }

    /// A view of a row-major copy of these values, which is pending where no strides would do.
    fn seen_through(&self, view: &Layout) -> Self {
        if let Some(layout) = self.layout.compose(view) {
            return self.with_layout(layout);
        }
        let operand = Operands::from_iter([Edge::to(&self.node, &self.layout)]);
        let copy = Source::Apply(Primitive::Cast, operand);
        Self::pending(copy, self.shape(), self.dtype(), self.device()).with_layout(view.clone())
    }

    fn stored_parts(&self) -> Option<Self> {
        let node = self.node.regrouped(self.dtype().real())?;
        Some(Self { node, layout: self.layout.of_parts(), marks: Default::default() })
    }

    fn last_axis_entry(&self, index: usize) -> Self {
        let last = self.ndim() - 1;
        self.with_layout(self.layout.clone().slice(last, index..index + 1).remove_axis(last))
    }

    /// Real numbers as they are, and complex ones as [`Self::view_as_real`] gives them.
    pub(crate) fn as_reals(&self) -> Result<Self> {
        if !self.dtype().is_complex() {
            return Ok(self.clone());
        }
        crate::tensor::checked_len("view_as_real", &self.layout.of_parts().shape)?;
        self.node.evaluate()?;
        let parts = self.stored_parts().expect("it has been evaluated");
        Ok(parts.with_gradient(self, [], |g, []| Ok(g.paired())))
    }

    /// As [`Self::view_as_complex`], of a tensor that suits it.
    pub(crate) fn paired(&self) -> Self {
        let is_even = self.node.storage().is_some_and(|storage| storage.len.is_multiple_of(2));
        let dtype = self.dtype().complex().filter(|_| is_even);
        let node = dtype.and_then(|dtype| self.node.regrouped(dtype));
        let z = match node.zip(self.layout.of_pairs()) {
            Some((node, layout)) => Self { node, layout, marks: Default::default() },
            None => Self::from_parts(self.last_axis_entry(0), self.last_axis_entry(1)),
        };
        z.with_gradient(self, [], |g, []| g.as_reals())
    }
}

impl Node {
    /// Computes a complex node.
    pub(in crate::tensor) fn interleave(self: &Arc<Self>) -> Result<&Arc<Storage>> {
        let layout = match self.state() {
            State::Stored(storage) => return Ok(storage),
            State::Pending(pending) => Layout::contiguous(&pending.shape),
        };
        let parts =
            Tensor { node: self.clone(), layout, marks: Default::default() }.untraced_parts();
        self.store(match in_one_kernel(&parts)? {
            Some(storage) => storage,
            None => one_by_one(&parts)?,
        });
        Ok(self.storage().expect("it is stored"))
    }
}

/// What the parts share is then computed once.
fn in_one_kernel([real, imaginary]: &[Tensor; 2]) -> Result<Option<Storage>> {
    let (mut chain, steps) = operand_chain(&[imaginary, real])?;
    // Each part gets a step of its own, even if both are one input.
    for step in steps {
        chain.push(Action::Apply(Primitive::Cast, StepList::from_iter([step])), real.dtype());
    }
    chain.kept.push(chain.last() - 1);
    let op = Interleave::new(chain);
    let what = format_args!("complex{} {:?}", op.chain.as_operand(), real.shape());
    real.device().engine().try_compute(Op::Interleave(&op), what)
}

fn one_by_one(parts: &[Tensor; 2]) -> Result<Storage> {
    let engine = parts[0].device().engine();
    let places = Layout::contiguous(parts[0].shape()).of_parts().remove_axis(parts[0].ndim());
    let mut output = engine.allocate(parts[0].dtype(), 2 * parts[0].len())?;
    for (offset, part) in parts.iter().enumerate() {
        engine.write(part.chain()?, &mut output, Layout { offset, ..places.clone() })?;
    }
    Ok(output)
}
