//! Counts of runs of tokens. The host finds them, and so waits for the device.

use std::collections::HashMap;

use super::common::*;

pub(super) const OPERATORS: &[Operator] = &[operator("TfIdfVectorizer", 1..=1, vectorize)];

/// For each n-gram, its place in the pool.
fn read_pool(node: &mut Attributes<'_>) -> Option<HashMap<Vec<i64>, usize>> {
    let (tokens, starts) = (
        node.required("pool_int64s", Attributes::ints)?,
        node.required("ngram_counts", Attributes::sizes)?,
    );
    let ends = starts.iter().skip(1).copied().chain([tokens.len()]);
    let mut grams = Vec::new();
    for (len, (&start, end)) in (1..).zip(starts.iter().zip(ends)) {
        let own = tokens.get(start..end).filter(|own| own.len().is_multiple_of(len));
        grams.extend(
            own.or_else(|| node.refuse("with `ngram_counts` that do not fit its pool"))?
                .chunks(len),
        );
    }
    Some(grams.into_iter().map(<[i64]>::to_vec).zip(0..).collect())
}

fn vectorize(node: &mut Attributes<'_>) -> Built {
    let (pool, columns) = (read_pool(node)?, node.required("ngram_indexes", Attributes::sizes)?);
    let lengths = node.required("min_gram_length", Attributes::count)?
        ..=node.required("max_gram_length", Attributes::count)?;
    let max_skip = node.required("max_skip_count", Attributes::size)?;
    let (counts_repeats, is_weighted) = node
        .choice("mode", &[("TF", (true, false)), ("IDF", (false, true)), ("TFIDF", (true, true))]);
    let weights =
        node.floats("weights").filter(|_| is_weighted).unwrap_or_else(|| vec![1.0; columns.len()]);
    if pool.values().any(|&place| place >= columns.len().min(weights.len())) {
        return node.refuse("without an index and a weight for each n-gram");
    }
    let width = columns.iter().max().map_or(0, |last| last + 1);

    one(move |call| {
        let (tokens, mut shape) = (call.list::<i64>(0)?, call.peek(0)?.shape().to_vec());
        let len =
            shape.pop().ok_or_else(|| bad_input("it needs a vector of tokens, or rows of them"))?;
        shape.push(width);
        check_size(&shape, DType::F32, call.host())?;
        log::debug!(target: "anygpu", "TfIdfVectorizer of {} tokens on the host", tokens.len());
        let mut result = vec![0f32; product(&shape)];
        for (tokens, row) in tokens.chunks(len.max(1)).zip(result.chunks_mut(width.max(1))) {
            for size in lengths.clone().take_while(|&size| size <= len) {
                let steps = 1..=if size == 1 { 1 } else { max_skip + 1 };
                for (step, window) in steps.flat_map(|step| {
                    tokens.windows((size - 1) * step + 1).map(move |window| (step, window))
                }) {
                    if let Some(&place) =
                        pool.get(&window.iter().copied().step_by(step).collect::<Vec<_>>())
                    {
                        let earlier = if counts_repeats { row[columns[place]] } else { 0.0 };
                        row[columns[place]] = earlier + weights[place] as f32;
                    }
                }
            }
        }
        Tensor::from_vec(result, &shape, call.device())
    })
}
