//! What a launch returns: nothing, one new tensor, a tuple of them, or a `Vec`.

use crate::Tensor;

const COUNTED: &str = "the launch's type counts its outputs";

/// Not exported, so that there are no others.
pub trait Outputs {
    /// With one more tensor.
    type More: Outputs;

    fn from_made(made: Vec<Tensor>) -> Self;
}

impl Outputs for () {
    type More = Tensor;

    fn from_made(_: Vec<Tensor>) {}
}

impl Outputs for Tensor {
    type More = (Self, Self);

    fn from_made(mut made: Vec<Tensor>) -> Self {
        made.pop().expect(COUNTED)
    }
}

impl Outputs for Vec<Tensor> {
    type More = Self;

    fn from_made(made: Vec<Tensor>) -> Self {
        made
    }
}

/// Of the tuple in brackets, and of each longer one as far as the types after it go.
macro_rules! tuples {
    ([$($T:ty),+]) => {
        tuples!([$($T),+] => Vec<Tensor>);
    };
    ([$($T:ty),+] $Next:ty $(, $Later:ty)*) => {
        tuples!([$($T),+] => ($($T),+, $Next));
        tuples!([$($T),+, $Next] $($Later),*);
    };
    ([$($T:ty),+] => $More:ty) => {
        impl Outputs for ($($T),+) {
            type More = $More;

            fn from_made(made: Vec<Tensor>) -> Self {
                let mut made = made.into_iter();
                ($(<$T>::from(made.next().expect(COUNTED))),+)
            }
        }
    };
}

tuples!([Tensor, Tensor] Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor);
