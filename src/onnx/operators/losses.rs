//! Losses over classes.

use super::{activations::log_softmax, common::*};

pub(super) const OPERATORS: &[Operator] = &[
    operator("NegativeLogLikelihoodLoss", 2..=3, |node| loss(node, |x| Ok(x.clone()))),
    operator("SoftmaxCrossEntropyLoss", 2..=3, |node| loss(node, |x| log_softmax(x, 1))).outputs(2),
];

#[derive(Clone, Copy)]
enum Reduction {
    Mean,
    Sum,
    None,
}

fn loss(node: &mut Attributes<'_>, log_probabilities: fn(&Tensor) -> Result<Tensor>) -> Built {
    let reduction = node.choice(
        "reduction",
        &[("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)],
    );
    let ignored = node.int("ignore_index");
    many(move |call| {
        let (x, labels) = (call.floats(0)?, call.indices(1)?);
        let logs = log_probabilities(&widened(&x))?;
        check_shape(
            &labels,
            "the labels",
            &[&x.shape()[..x.ndim().min(1)], spatial_sizes(&x)?].concat(),
        )?;
        let counts =
            ignored.map_or_else(|| labels.equal(&labels), |ignored| labels.not_equal(ignored));
        let labels = counts.select(labels, 0);
        let picked = logs.take_along_axis(&labels.expand_dims(1)?, 1)?.squeeze(1)?;
        let mut weights = counts.cast(logs.dtype());
        if let Some(of_classes) = call.optional(2, Call::floats)? {
            weights = weights.try_mul(widened(&of_classes).take(&labels, 0)?)?;
        }
        let each = counts.select(-picked, 0).try_mul(&weights)?;
        let loss = match reduction {
            Reduction::Mean => each.sum_all()? / weights.sum_all()?,
            Reduction::Sum => each.sum_all()?,
            Reduction::None => each,
        };
        Ok(vec![loss.cast(x.dtype()), logs.cast(x.dtype())])
    })
}
