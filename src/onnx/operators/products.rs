//! Products of matrices.

use super::common::*;

pub(super) const OPERATORS: &[Operator] = &[
    operator("MatMul", 2..=2, |_| binary(Tensor::matmul)),
    operator("Gemm", 2..=3, gemm),
    operator("Einsum", 1..=ANY, einsum),
    operator("GroupedMatMul", 3..=4, grouped_matmul),
    operator("Det", 1..=1, determinant),
];

fn gemm(node: &mut Attributes<'_>) -> Built {
    let (alpha, beta) = (node.float("alpha", 1.0), node.float("beta", 1.0));
    let transposes = [node.flag("transA", false), node.flag("transB", false)];
    one(move |call| {
        let operand = |position: usize| {
            call.tensor(position).map(|x| if transposes[position] { x.t() } else { x })
        };
        let (a, b) = (operand(0)?, operand(1)?);
        let [_, columns] = sizes_of(&b)?;
        let addend = call.optional(2, Call::tensor)?.filter(|_| beta != 0.0);
        if alpha == 1.0
            && beta == 1.0
            && addend.as_ref().is_none_or(|bias| bias.shape() == [columns])
        {
            return a.linear(&b.t(), addend.as_ref());
        }
        let scaled = |x: Tensor, factor: f64| match x.dtype().is_float() || factor.fract() == 0.0 {
            true => x.try_mul(factor),
            false => Ok((x.cast(DType::F64) * factor).cast(x.dtype())),
        };
        let product = scaled(a.matmul(&b)?, alpha)?;
        let Some(addend) = addend else { return Ok(product) };
        product.try_add(scaled(addend, beta)?.broadcast_to(product.shape())?)
    })
}

fn einsum(node: &mut Attributes<'_>) -> Built {
    let equation = node.required("equation", Attributes::text)?.to_owned();
    one(move |call| Tensor::einsum(&equation, &call.tensors()?))
}

/// The host sorts the selections by group, so each group takes one product.
fn grouped_matmul(node: &mut Attributes<'_>) -> Built {
    let is_transposed = node.flag("transB", false);
    one(move |call| {
        let (x, weights, biases) =
            (call.tensor(0)?, call.tensor(1)?, call.optional(3, Call::tensor)?);
        let weights = if is_transposed { weights } else { weights.t() };
        let ([_, outputs, _], [rows, each]) = (sizes_of(&weights)?, sizes_of(call.peek(2)?)?);
        check_shape(&x, "the input", &[rows, weights.shape()[2]])?;
        let groups = call.sizes(2)?;
        let mut order: Vec<_> = (0..groups.len()).collect();
        order.sort_by_key(|&selection| groups[selection]);
        let mut result = Tensor::zeros(&[groups.len(), outputs], x.dtype(), x.device())?;
        for selections in order.chunk_by(|&a, &b| groups[a] == groups[b]) {
            let group = [groups[selections[0]] as isize];
            let upload = |divisor: usize| {
                let places = selections.iter().map(|&selection| (selection / divisor) as i64);
                Tensor::from_vec(places.collect(), &[selections.len()], x.device())
            };
            let bias = biases.as_ref().map(|biases| biases.at(&group)).transpose()?;
            let product = x.take(&upload(each)?, 0)?.linear(&weights.at(&group)?, bias.as_ref())?;
            result.index_add(&upload(1)?, &product, 0)?;
        }
        result.reshape(&[rows, each, outputs])
    })
}

#[cfg(feature = "linalg")]
fn determinant(_: &mut Attributes<'_>) -> Built {
    unary(|x| Ok(crate::linalg::det(&widened(x))?.cast(x.dtype())))
}

#[cfg(not(feature = "linalg"))]
fn determinant(node: &mut Attributes<'_>) -> Built {
    node.refuse("without anygpu's feature `linalg`")
}
