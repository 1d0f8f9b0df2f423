//! Attention as a recurrence over a matrix for each head.

use super::common::*;

pub(super) const OPERATORS: &[Operator] =
    &[operator("LinearAttention", 3..=6, linear_attention).outputs(3)];

fn linear_attention(node: &mut Attributes<'_>) -> Built {
    // It is a hint, and changes no result.
    node.accept("chunk_size");
    let query_heads = node.required("q_num_heads", Attributes::count)?;
    let key_heads = node.required("kv_num_heads", Attributes::count)?;
    let heads = node.size("v_num_heads").filter(|&heads| heads > 0).unwrap_or(key_heads);
    let scale = node.float("scale", 0.0);
    let rules = [
        ("gated_delta", [true, true]),
        ("gated", [true, false]),
        ("delta", [false, true]),
        ("linear", [false, false]),
    ];
    if node.choice("update_rule", &rules) != [node.has_input(4), node.has_input(5)] {
        return node.refuse("with a decay and a beta that do not fit its `update_rule`");
    }
    let output_heads = query_heads.max(heads);
    if !heads.is_multiple_of(key_heads)
        || !output_heads.is_multiple_of(heads)
        || !output_heads.is_multiple_of(query_heads)
    {
        return node.refuse("with numbers of heads that do not divide each other");
    }

    many(move |call| {
        // Each is `[batch, tokens, heads, features]`.
        let operand =
            |position, own_heads| split_heads(&call.floats(position)?.cast(DType::F32), own_heads);
        let queries = operand(0, query_heads)?.repeat(output_heads / query_heads, 2)?;
        let (keys, values) =
            (operand(1, key_heads)?.repeat(heads / key_heads, 2)?, operand(2, heads)?);
        let ([batch, tokens, _, features], width) = (sizes_of(&queries)?, values.shape()[3]);
        check_shape(&keys, "the keys, by head,", &[batch, tokens, heads, features])?;
        check_shape(&values, "the values, by head,", &[batch, tokens, heads, width])?;
        let decays =
            call.has(4).then(|| operand(4, heads)?.exp().broadcast_to(keys.shape())).transpose()?;
        let rates = call
            .optional(5, Call::floats)?
            .map(|rates| rates.cast(DType::F32).broadcast_to(&[batch, tokens, heads]))
            .transpose()?;
        let (dtype, state_shape) = (call.peek(0)?.dtype(), [batch, heads, features, width]);
        let past = call
            .optional(3, Call::floats)?
            .map_or_else(|| Tensor::zeros(&state_shape, dtype, call.device()), Ok)?;
        check_shape(&past, "the state", &state_shape)?;

        let scale = if scale == 0.0 { 1.0 / (features as f64).sqrt() } else { scale };
        let queries =
            (queries * scale).reshape(&[batch, tokens, heads, output_heads / heads, features])?;
        let mut outputs = Tensor::zeros(
            &[batch, tokens, heads, output_heads / heads, width],
            dtype,
            call.device(),
        )?;
        let kept = if call.wants(2) { tokens } else { 0 };
        let mut states =
            Tensor::zeros(&[batch, kept, heads, features, width], past.dtype(), call.device())?;
        let mut state = past.cast(DType::F32);
        for token in 0..if state.is_empty() { 0 } else { tokens } {
            let now = |x: &Tensor| x.index_axis(1, token as isize);
            let (key, mut value) = (now(&keys)?.expand_dims(-1)?, now(&values)?.expand_dims(-2)?);
            if let Some(decays) = &decays {
                state *= now(decays)?.expand_dims(-1)?;
            }
            if let Some(rates) = &rates {
                value = (value - key.t().matmul(&state)?)
                    * now(rates)?.reshape(&[batch, heads, 1, 1])?;
            }
            state += key * value;
            outputs.assign(
                &[0, token, 0, 0, 0],
                &now(&queries)?.matmul(&state)?.cast(dtype).expand_dims(1)?,
            )?;
            if call.wants(2) {
                states.assign(&[0, token, 0, 0, 0], &state.cast(past.dtype()).expand_dims(1)?)?;
            }
        }
        Ok(vec![outputs.flatten_axes(2, 4)?, state.cast(past.dtype()), states])
    })
}
