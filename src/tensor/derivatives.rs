//! The gradients of the primitives. Where one is not defined, it is what PyTorch gives.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E};

use super::Tensor;
use crate::op::Primitive;

impl Tensor {
    /// Traces a primitive's result. The operands have its shape.
    pub(super) fn with_derivative(self, primitive: Primitive, operands: &[&Self]) -> Self {
        use Primitive::*;
        if matches!(primitive, Floor | Ceil | Round) {
            return self.flat_in(&operands[..1]);
        }
        let y = &self.traced_from(operands.iter().copied());
        let [a, b, c] = [0, 1, 2].map(|index| operands[index.min(operands.len() - 1)]);
        // The gradient of an operand, from the result's and the tensors that it names, all widened.
        macro_rules! rules {
            ($($input:ident: |$g:ident $(, $saved:ident)*| $gradient:expr);+) => {{$(
                y.add_gradient($input, [$($saved),*], |$g, [$($saved),*]| {
                    let $g = $g.widened();
                    $(let $saved = &$saved.widened();)*
                    Ok($gradient)
                });
            )+}};
        }
        match primitive {
            Cast => rules!(a: |g| g),
            Neg => rules!(a: |g| -g),
            Abs => rules!(a: |g, a| a.sign() * g),
            Sqrt => rules!(a: |g, y| g / y * 0.5),
            Exp => rules!(a: |g, y| y * g),
            Expm1 => rules!(a: |g, a| a.exp() * g),
            Log => rules!(a: |g, a| g / a),
            Log2 => rules!(a: |g, a| g / a * LOG2_E),
            Log10 => rules!(a: |g, a| g / a * LOG10_E),
            Log1p => rules!(a: |g, a| g / (a + 1)),
            Sin => rules!(a: |g, a| a.cos() * g),
            Cos => rules!(a: |g, a| -a.sin() * g),
            Tan => rules!(a: |g, y| (y * y + 1) * g),
            Tanh => rules!(a: |g, y| (1f64 - y * y) * g),
            Erf => rules!(a: |g, a| (-a * a).exp() * FRAC_2_SQRT_PI * g),
            Add => rules!(a: |g| g; b: |g| g),
            Sub => rules!(a: |g| g; b: |g| -g),
            Mul => rules!(a: |g, b| g * b; b: |g, a| g * a),
            Div => rules!(a: |g, b| g / b; b: |g, y, b| -g * y / b),
            Copysign => rules!(a: |g, a, y| a.sign() * y.sign() * g; b: |g| g.zeros_like()),
            Pow => rules! {
                a: |g, a, b| (a.equal(0) & b.equal(0)).select(1, a).pow(b - 1) * b * g;
                b: |g, a, b, y| (a.equal(0) & b.greater_equal(0)).select(1, a).log() * y * g
            },
            Atan2 => {
                rules!(a: |g, a, b| over_square(b, a) * g; b: |g, a, b| -over_square(a, b) * g)
            }
            Fmod => rules!(a: |g| g; b: |g, a, b, y| ((y - a) / b).round() * g),
            Maximum => {
                rules!(a: |g, a, b| unless_below(a, b, g); b: |g, a, b| unless_below(b, a, g))
            }
            Minimum => {
                rules!(a: |g, a, b| unless_below(b, a, g); b: |g, a, b| unless_below(a, b, g))
            }
            Select => {
                y.add_gradient(b, [a], |g, [mask]| Ok(mask.select(g, 0)));
                y.add_gradient(c, [a], |g, [mask]| Ok(mask.select(0, g)));
            }
            // These are flat, or give no floats.
            Floor | Ceil | Round | FloorDivide | BitwiseAnd | BitwiseOr | BitwiseXor
            | LeftShift | RightShift | Equal | Less | LessEqual | Rank | Position | RandomLow
            | RandomHigh => {}
        }
        y.clone()
    }
}

/// Equals share the gradient.
fn unless_below(a: &Tensor, b: &Tensor, gradient: Tensor) -> Tensor {
    a.less(b).select(0, a.equal(b).select(&gradient * 0.5, &gradient))
}

/// `a / (a * a + b * b)`, or 0 at the origin. The squares are scaled, so that they stay in range.
fn over_square(a: &Tensor, b: &Tensor) -> Tensor {
    let size = a.detach().abs().maximum(b.detach().abs());
    let is_origin = size.equal(0);
    let size = is_origin.select(1, size);
    let (a, b) = (a / &size, b / &size);
    &a / is_origin.select(1, &a * &a + &b * &b) / size
}
