//! What a launch returns: nothing, one new tensor, or two.

use crate::Tensor;

/// Not exported, so that there are no others.
pub trait Outputs {
    fn from_made(made: impl Iterator<Item = Tensor>) -> Self;
}

/// Outputs that can have one more.
pub trait Growing: Outputs {
    type More: Outputs;
}

impl Outputs for () {
    fn from_made(_: impl Iterator<Item = Tensor>) {}
}

impl Outputs for Tensor {
    fn from_made(mut made: impl Iterator<Item = Tensor>) -> Self {
        made.next().expect("the launch's type counts its outputs")
    }
}

impl Outputs for (Tensor, Tensor) {
    fn from_made(mut made: impl Iterator<Item = Tensor>) -> Self {
        (Tensor::from_made(&mut made), Tensor::from_made(made))
    }
}

impl Growing for () {
    type More = Tensor;
}

impl Growing for Tensor {
    type More = (Self, Self);
}
