//! Parts of tensors, and tensors from parts.

use super::common::*;
use crate::PadMode;

pub(super) const OPERATORS: &[Operator] = &[
    operator("Concat", 1..=ANY, concat),
    operator("Slice", 1..=5, slice),
    operator("Split", 1..=2, split).outputs(ANY),
    operator("Pad", 1..=4, pad),
    operator("CenterCropPad", 2..=2, center_crop_pad),
    operator("Trilu", 1..=2, triangle),
];

fn concat(node: &mut Attributes<'_>) -> Built {
    let axis = node.required("axis", Attributes::axis)?;
    one(move |call| {
        let mut parts = call.tensors()?;
        // PyTorch lets an empty vector stand for nothing, and an empty cache may have another batch.
        let adds = |part: &Tensor| part.shape() != [0] && !matches!(size_along(part, axis), Ok(0));
        if parts.iter().any(adds) {
            parts.retain(adds);
        } else if parts.iter().any(|part| part.shape() != [0]) {
            parts.retain(|part| part.shape() != [0]);
        }
        match &parts[..] {
            [only] => axis_of(only, axis).map(|_| only.clone()),
            parts => Tensor::concatenate(parts, axis),
        }
    })
}

/// The axes that some lists are about, which are the first ones unless they are named.
fn named_axes(x: &Tensor, axes: Option<Vec<isize>>, len: usize) -> Result<Vec<usize>> {
    let axes = axes.unwrap_or_else(|| (0..len as isize).collect());
    let resolved: Vec<_> = axes.iter().map(|&axis| axis_of(x, axis)).collect::<Result<_>>()?;
    let repeats = (1..resolved.len()).any(|at| resolved[..at].contains(&resolved[at]));
    if resolved.len() != len || repeats {
        return Err(bad_shape(x, format!("it needs {len} different axes, and has {axes:?}")));
    }
    Ok(resolved)
}

fn slice(node: &mut Attributes<'_>) -> Built {
    let [starts, ends, axes] = [("starts", 1), ("ends", 2), ("axes", 3)]
        .map(|(name, position)| Ints::new(node, name, position, 10));
    one(move |call| {
        let mut x = call.tensor(0)?;
        let (starts, ends) = (starts.required(call, "starts")?, ends.required(call, "ends")?);
        let steps = call.optional(4, Call::list)?.unwrap_or_else(|| vec![1i64; starts.len()]);
        if ends.len() != starts.len() || steps.len() != starts.len() || steps.contains(&0) {
            return Err(bad_input(format!(
                "the starts {starts:?}, ends {ends:?} and steps {steps:?} give no slices"
            )));
        }
        for (at, axis) in named_axes(&x, axes.axes(call)?, starts.len())?.into_iter().enumerate() {
            let size = x.shape()[axis] as i64;
            let [start, end] =
                [starts[at], ends[at]].map(|bound| if bound < 0 { bound + size } else { bound });
            let axis = axis as isize;
            let range = |first: i64, end: i64| {
                first.clamp(0, size) as usize..end.max(first).clamp(0, size) as usize
            };
            x = match steps[at] > 0 {
                true => x.slice(axis, range(start, end))?,
                false => x
                    .slice(axis, range(end.min(size) + 1, start.clamp(0, size) + 1))?
                    .flip(&[axis])?,
            };
            x = x.step_by(axis, steps[at].unsigned_abs().min(size.max(1) as u64) as usize)?;
        }
        Ok(x)
    })
}

/// An axis in parts of these sizes.
pub(super) fn parts(x: &Tensor, sizes: &[usize], axis: isize) -> Result<Vec<Tensor>> {
    if sizes.iter().fold(0, |all: usize, &size| all.saturating_add(size)) != size_along(x, axis)? {
        return Err(bad_shape(x, format!("the parts {sizes:?} do not add up to axis {axis}")));
    }
    let mut end = 0;
    let part = |size| {
        end += size;
        x.slice(axis, end - size..end)
    };
    sizes.iter().copied().map(part).collect()
}

fn split(node: &mut Attributes<'_>) -> Built {
    let (axis, count) = (node.axis("axis").unwrap_or(0), node.output_count().max(1));
    let sizes = Ints::new(node, "split", 1, 13);
    if node.count("num_outputs").is_some_and(|declared| declared != count) {
        return node.refuse("with a `num_outputs` that is not the number of its outputs");
    }
    many(move |call| {
        let x = call.tensor(0)?;
        let size = size_along(&x, axis)?;
        let each = size.div_ceil(count);
        let sizes: Vec<_> = match sizes.get(call)?.filter(|sizes| !sizes.is_empty()) {
            Some(sizes) => sizes.into_iter().map(as_size).collect::<Result<_>>()?,
            None => (0..count).map(|part| size.saturating_sub(part * each).min(each)).collect(),
        };
        if sizes.len() != count {
            return Err(bad_input(format!("it has {count} outputs, but the sizes {sizes:?}")));
        }
        parts(&x, &sizes, axis)
    })
}

/// A negative width cuts. Returns what is left, and how much to add to each axis.
pub(super) fn cropped(
    x: &Tensor,
    axes: &[usize],
    widths: &[(i64, i64)],
) -> Result<(Tensor, Vec<(usize, usize)>)> {
    let mut x = x.clone();
    let mut added = vec![(0, 0); x.ndim()];
    for (&axis, &(before, after)) in axes.iter().zip(widths) {
        let size = x.shape()[axis] as i64;
        let total = size.saturating_add(before).saturating_add(after);
        if total < 0 {
            return Err(bad_shape(
                &x,
                format!("the padding ({before}, {after}) cuts more than axis {axis} has"),
            ));
        }
        let (start, end) =
            (before.saturating_neg().clamp(0, size), size.saturating_add(after).clamp(0, size));
        let (kept, ahead) = ((end - start).max(0), before.clamp(0, total));
        x = x.slice(axis as isize, start as usize..(start + kept) as usize)?;
        added[axis] = (ahead as usize, (total - ahead - kept).max(0) as usize);
    }
    Ok((x, added))
}

fn pad(node: &mut Attributes<'_>) -> Built {
    let modes = [
        ("constant", None),
        ("reflect", Some(PadMode::Reflect)),
        ("edge", Some(PadMode::Edge)),
        ("wrap", Some(PadMode::Wrap)),
    ];
    let mode = node.choice("mode", &modes);
    let widths = Ints::new(node, "pads", 1, 11);
    let default = if node.opset < 11 { node.float("value", 0.0) } else { 0.0 };
    one(move |call| {
        let (x, widths) = (call.tensor(0)?, widths.required(call, "pads")?);
        let axes = Ints::Input(3).axes(call)?.unwrap_or_else(|| axes_from(0, &x));
        if widths.len() != 2 * axes.len() {
            return Err(bad_shape(
                &x,
                format!("it needs two widths for each of the axes {axes:?}, and has {widths:?}"),
            ));
        }
        let (befores, afters) = widths.split_at(axes.len());
        let widths: Vec<_> = befores.iter().copied().zip(afters.iter().copied()).collect();
        let (x, added) = cropped(&x, &named_axes(&x, Some(axes), widths.len())?, &widths)?;
        match mode {
            Some(mode) => x.pad_with(&added, mode),
            None if !call.has(2) || call.peek(2)?.is_empty() => x.pad(&added, default),
            None if x.dtype().is_float()
                && let Some(value) = call.known(2) =>
            {
                x.pad(&added, value)
            }
            None => {
                let is_inside =
                    Tensor::ones(x.shape(), DType::Bool, x.device())?.pad(&added, false)?;
                is_inside.try_select(x.pad(&added, 0)?, call.tensor(2)?.reshape(&[])?)
            }
        }
    })
}

fn center_crop_pad(node: &mut Attributes<'_>) -> Built {
    let axes = node.axes("axes");
    one(move |call| {
        let (x, sizes) = (call.tensor(0)?, call.sizes(1)?);
        let axes = named_axes(&x, axes.clone(), sizes.len())?;
        let widths = |(&axis, size): (&usize, usize)| {
            let more = size as i64 - x.shape()[axis] as i64;
            (more / 2, more - more / 2)
        };
        let (x, added) =
            cropped(&x, &axes, &axes.iter().zip(sizes).map(widths).collect::<Vec<_>>())?;
        x.pad(&added, 0)
    })
}

fn triangle(node: &mut Attributes<'_>) -> Built {
    let is_upper = node.flag("upper", true);
    one(move |call| {
        let (x, diagonal) = (call.tensor(0)?, call.optional(1, Call::scalar)?.map_or(0, as_axis));
        if is_upper { x.triu(diagonal) } else { x.tril(diagonal) }
    })
}
