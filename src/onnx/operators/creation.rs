//! Tensors from a rule.

use super::common::*;

pub(super) const OPERATORS: &[Operator] = &[
    operator("ConstantOfShape", 1..=1, constant_of_shape),
    operator("Range", 3..=3, range),
    operator("EyeLike", 1..=1, eye_like),
    operator("OneHot", 3..=3, one_hot),
];

fn constant_of_shape(node: &mut Attributes<'_>) -> Built {
    let value = node.tensor("value");
    one(move |call| {
        let shape = call.sizes(0)?;
        let Some(position) = value else { return Tensor::zeros(&shape, DType::F32, call.device()) };
        let value = call.tensor(position)?.reshape(&[])?;
        check_size(&shape, value.dtype(), call.device())?;
        value.broadcast_to(&shape)
    })
}

fn range(node: &mut Attributes<'_>) -> Built {
    // Each value is computed apart, in at least 32 bits.
    node.accept("stash_type");
    one(|call| {
        let dtype = call.peek(0)?.dtype();
        let no_step = || bad_input("its step is 0, or one of its numbers is not finite");
        if dtype.is_float() {
            let [start, limit, step] = [call.scalar::<f64>(0)?, call.scalar(1)?, call.scalar(2)?];
            let wide = widened(call.peek(0)?).dtype();
            // As in ONNX Runtime, the distance is rounded to the dtype, and the quotient is not.
            let distance = limit - start;
            let steps =
                if wide == DType::F32 { f64::from(distance as f32) } else { distance } / step;
            let len = steps.is_finite().then(|| steps.ceil() as usize).ok_or_else(no_step)?;
            return Ok((counter(len, call.device())?.cast(wide) * step + start).cast(dtype));
        }
        let [start, limit, step] = [call.scalar::<i64>(0)?, call.scalar(1)?, call.scalar(2)?];
        if step == 1 {
            return Tensor::arange(start..limit, dtype, call.device());
        }
        let distance = if (limit > start) == (step > 0) { limit.abs_diff(start) } else { 0 };
        let len =
            (step != 0).then(|| distance.div_ceil(step.unsigned_abs())).ok_or_else(no_step)?;
        Ok((counter(len.try_into().unwrap_or(usize::MAX), call.device())? * step + start)
            .cast(dtype))
    })
}

fn eye_like(node: &mut Attributes<'_>) -> Built {
    let (dtype, diagonal) = (node.dtype("dtype"), node.axis("k").unwrap_or(0));
    one(move |call| {
        let x = call.peek(0)?;
        let [rows, columns] = sizes_of(x)?;
        Tensor::eye_with(rows, columns, diagonal, dtype.unwrap_or(x.dtype()), call.device())
    })
}

fn one_hot(node: &mut Attributes<'_>) -> Built {
    let (axis, counts_from_end) = (node.axis("axis").unwrap_or(-1), node.opset >= 11);
    one(move |call| {
        let (depth, values) = (call.size(1)?, call.tensor(2)?);
        check_shape(&values, "the values", &[2])?;
        let mut labels = call.tensor(0)?.cast(DType::I64).expand_dims(axis)?;
        let classes =
            along(&counter(depth, call.device())?, axis_of(&labels, axis)?, labels.ndim())?;
        if counts_from_end {
            labels = labels.less(0).select(&labels + depth as i64, &labels);
        }
        labels.try_equal(classes)?.try_select(values.at(&[1])?, values.at(&[0])?)
    })
}
