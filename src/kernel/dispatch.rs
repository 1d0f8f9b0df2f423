//! Hands a launch that has been checked to a device.

use std::{borrow::Cow, sync::Arc};

use super::{counts, uniform::Number};
use crate::{
    Api, Device, Result, Tensor,
    backend::{Argument, Workgroups},
    op::View,
    shader::Shader,
};

/// How many workgroups to run.
#[derive(Clone, Copy)]
pub(super) enum Size<'a> {
    Given([u32; 3]),
    From(&'a Tensor),
}

pub(super) enum Bound<'a> {
    Read(&'a Tensor),
    Write(&'a mut Tensor),
    /// With the type of its numbers, unless it is a struct or bytes.
    Uniform(Cow<'a, [u8]>, Option<Number>),
}

impl Bound<'_> {
    pub fn tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Read(tensor) => Some(tensor),
            Self::Write(tensor) => Some(tensor),
            Self::Uniform(..) => None,
        }
    }
}

/// A binding in the form that the device takes.
enum Prepared<'a> {
    Read(View),
    /// With the padded copy that the kernel gets, if it needs one.
    Write(&'a mut Tensor, Option<Tensor>),
    Uniform(Cow<'a, [u8]>),
}

/// There is a binding for each of the shader's slots.
pub(super) fn dispatch(
    shader: &Arc<Shader>,
    bound: Vec<Bound<'_>>,
    size: Size<'_>,
    device: &Device,
) -> Result<()> {
    let stored;
    let workgroups = match size {
        Size::Given(counts) => Workgroups::Given(counts),
        Size::From(counts) => {
            stored = counts::checked(counts, &shader.name)?.stored()?;
            Workgroups::Stored(&stored.storage)
        }
    };
    // What is read is evaluated first, so that it lets go of the storage that is to be written.
    bound.iter().filter_map(Bound::tensor).try_for_each(|tensor| tensor.eval().map(drop))?;
    let mut prepared =
        bound.into_iter().map(|bound| prepare(bound, device)).collect::<Result<Vec<_>>>()?;
    let arguments = prepared.iter_mut().zip(&shader.slots).map(|(prepared, slot)| {
        Ok(match prepared {
            Prepared::Read(view) => Argument::Read(
                &view.storage,
                view.layout.offset..view.layout.offset + view.layout.len(),
            ),
            Prepared::Write(_, Some(padded)) => Argument::Write(padded.storage_mut()?),
            Prepared::Write(tensor, None) => Argument::Write(tensor.storage_mut()?),
            Prepared::Uniform(bytes) => Argument::Uniform(&bytes[..slot.min_bytes as usize]),
        })
    });
    device.engine().dispatch(shader, &mut arguments.collect::<Result<Vec<_>>>()?, workgroups)?;
    for prepared in prepared {
        if let Prepared::Write(tensor, Some(padded)) = prepared {
            *tensor = padded.slice(0, ..tensor.len())?.reshape(tensor.shape())?;
        }
    }
    Ok(())
}

/// Runs on the CPU, on copies of the tensors. So a finding leaves them as they were.
pub(super) fn under_checker(
    shader: &Arc<Shader>,
    bound: Vec<Bound<'_>>,
    size: Size<'_>,
    device: &Device,
) -> Result<()> {
    let cpu = &if device.info().api == Api::Cpu { device.clone() } else { Device::cpu() };
    shader.check_limits([1; 3], cpu.info())?;
    let size = match size {
        Size::From(counts) => Size::From(&counts.to(cpu)?),
        given => given,
    };
    let copies = bound.iter().filter_map(Bound::tensor).map(|tensor| tensor.to(cpu));
    let mut copies = copies.collect::<Result<Vec<_>>>()?;
    let mut unbound = copies.iter_mut();
    let mut copy = || unbound.next().expect("each tensor has one");
    let on_cpu = bound.iter().map(|bound| match bound {
        Bound::Read(_) => Bound::Read(copy()),
        Bound::Write(_) => Bound::Write(copy()),
        Bound::Uniform(bytes, number) => Bound::Uniform(Cow::Borrowed(bytes), *number),
    });
    dispatch(shader, on_cpu.collect(), size, cpu)?;

    let mut written = Vec::new();
    for (bound, copy) in bound.into_iter().filter(|bound| bound.tensor().is_some()).zip(copies) {
        if let Bound::Write(tensor) = bound {
            written.push((tensor, copy.to(device)?));
        }
    }
    for (tensor, result) in written {
        *tensor = result;
    }
    Ok(())
}

fn prepare<'a>(bound: Bound<'a>, device: &Device) -> Result<Prepared<'a>> {
    Ok(match bound {
        Bound::Uniform(bytes, _) => Prepared::Uniform(bytes),
        Bound::Write(tensor) if (tensor.len() * tensor.dtype().size()).is_multiple_of(4) => {
            Prepared::Write(tensor, None)
        }
        Bound::Write(tensor) => {
            let padded = tensor.padded_to_words()?;
            Prepared::Write(tensor, Some(padded))
        }
        Bound::Read(tensor) => {
            let view = tensor.padded_to_words()?.contiguous()?.as_reals()?.stored()?;
            let alignment = device.engine().backend.alignment();
            if (view.layout.offset * view.storage.dtype.size()).is_multiple_of(alignment) {
                return Ok(Prepared::Read(view));
            }
            let shape = view.layout.shape.clone();
            Prepared::Read(
                Tensor::from_storage(device.engine().copy(view)?, &shape, device).stored()?,
            )
        }
    })
}
