//! Sequences of tensors, and optional values. They exist only within a model.

use super::{common::*, slicing::parts};

pub(super) const OPERATORS: &[Operator] = &[
    operator("SequenceEmpty", 0..=0, |node| {
        node.accept("dtype");
        sequence(|_| Ok(Vec::new()))
    }),
    operator("SequenceConstruct", 1..=ANY, |_| sequence(construct)),
    operator("SequenceInsert", 2..=3, |_| sequence(insert)),
    operator("SequenceErase", 1..=2, |_| sequence(erase)),
    operator("SequenceAt", 2..=2, |_| {
        values(|call| Ok(vec![entries(call)?[place(call, 1, 0)?].clone()]))
    }),
    operator("SequenceLength", 1..=1, |_| {
        values(|call| on_host(call, entries(call)?.len() as i64))
    }),
    operator("SequenceMap", 1..=ANY, map).outputs(ANY),
    operator("SplitToSequence", 1..=2, split),
    operator("ConcatFromSequence", 1..=1, concat),
    operator("Optional", 0..=1, |node| {
        node.accept("type");
        values(|call| if call.has(0) { call.values_from(0) } else { Ok(vec![Value::Nothing]) })
    }),
    operator("OptionalHasElement", 0..=1, |_| values(|call| on_host(call, has_element(call)))),
    operator("OptionalGetElement", 1..=1, |_| {
        values(|call| {
            if has_element(call) {
                call.values_from(0)
            } else {
                Err(bad_input("it has no element"))
            }
        })
    }),
];

/// Each entry takes memory on the host, however small it is.
const MAX_PARTS: usize = 1 << 20;

fn sequence(
    function: impl Fn(&Call<'_, '_>) -> Result<Vec<Value>> + Send + Sync + 'static,
) -> Built {
    values(move |call| Ok(vec![Value::Sequence(function(call)?.into())]))
}

fn on_host(call: &Call<'_, '_>, value: impl crate::Element) -> Result<Vec<Value>> {
    Ok(vec![Value::host(Tensor::full(&[], value, call.host())?)])
}

fn has_element(call: &Call<'_, '_>) -> bool {
    call.value(0).is_ok_and(|value| !matches!(value, Value::Nothing))
}

fn entries<'a>(call: &'a Call<'_, '_>) -> Result<&'a [Value]> {
    match call.value(0)? {
        Value::Sequence(entries) => Ok(entries),
        _ => Err(bad_input("it needs a sequence")),
    }
}

/// The place that an input names, or else the last. `spare` more are allowed past the end.
fn place(call: &Call<'_, '_>, position: usize, spare: i64) -> Result<usize> {
    let len = entries(call)?.len() as i64;
    let index = call.optional(position, Call::scalar)?.unwrap_or(len + spare - 1);
    if !(-len..len + spare).contains(&index) {
        return Err(bad_input(format!("index {index} is out of range for a sequence of {len}")));
    }
    Ok(if index < 0 { index + len } else { index } as usize)
}

fn construct(call: &Call<'_, '_>) -> Result<Vec<Value>> {
    (0..call.input_count()).try_for_each(|position| call.peek(position).map(drop))?;
    call.values_from(0)
}

fn insert(call: &Call<'_, '_>) -> Result<Vec<Value>> {
    call.peek(1)?;
    let mut entries = entries(call)?.to_vec();
    entries.insert(place(call, 2, 1)?, call.value(1)?.clone());
    Ok(entries)
}

fn erase(call: &Call<'_, '_>) -> Result<Vec<Value>> {
    let mut entries = entries(call)?.to_vec();
    entries.remove(place(call, 1, 0)?);
    Ok(entries)
}

fn map(node: &mut Attributes<'_>) -> Built {
    let body = node.required("body", Attributes::body)?;
    values(move |call| {
        let (len, inputs) = (entries(call)?.len(), call.values_from(0)?);
        let mut results = vec![Vec::new(); call.body(body).outputs.len()];
        for index in 0..len {
            let entry = |value: &Value| match value {
                Value::Sequence(entries) if entries.len() == len => Ok(entries[index].clone()),
                other => other.tensor().map(|_| other.clone()),
            };
            let outputs = call.run_body(body, inputs.iter().map(entry).collect::<Result<_>>()?)?;
            for (all, own) in results.iter_mut().zip(outputs) {
                own.tensor()?;
                all.push(own);
            }
        }
        Ok(results.into_iter().map(|entries| Value::Sequence(entries.into())).collect())
    })
}

fn split(node: &mut Attributes<'_>) -> Built {
    let (axis, keeps_axis) = (node.axis("axis").unwrap_or(0), node.flag("keepdims", true));
    sequence(move |call| {
        let x = call.tensor(0)?;
        let size = size_along(&x, axis)?;
        let sizes = if call.has(1) && call.peek(1)?.ndim() > 0 {
            call.sizes(1)?
        } else {
            let each = call.optional(1, Call::size)?.unwrap_or(1);
            if each == 0 || size / each > MAX_PARTS {
                return Err(bad_shape(
                    &x,
                    format!("parts of {each} along axis {axis} would be more than {MAX_PARTS}"),
                ));
            }
            (0..size).step_by(each).map(|start| each.min(size - start)).collect()
        };
        let entry = |part: Tensor| {
            Ok(call.result(if keeps_axis || call.has(1) { part } else { part.squeeze(axis)? }))
        };
        parts(&x, &sizes, axis)?.into_iter().map(entry).collect()
    })
}

fn concat(node: &mut Attributes<'_>) -> Built {
    let (axis, adds_axis) =
        (node.required("axis", Attributes::axis)?, node.flag("new_axis", false));
    one(move |call| {
        let parts: Vec<_> =
            entries(call)?.iter().map(|entry| call.local(entry)).collect::<Result<_>>()?;
        if adds_axis { Tensor::stack(&parts, axis) } else { Tensor::concatenate(&parts, axis) }
    })
}
