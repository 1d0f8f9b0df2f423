//! `+ - * /`, their assigning forms, negation, and the operators on bits.

use std::ops::{
    Add, AddAssign, BitAnd, BitOr, BitXor, Div, DivAssign, Mul, MulAssign, Neg, Not, Shl, Shr, Sub,
    SubAssign,
};

use super::{Operand, Tensor, operand::or_panic};
use crate::{Complex32, Complex64, Result, op::Primitive};

macro_rules! operator {
    ($Trait:ident::$method:ident, $Assign:ident::$assign:ident, $try_name:ident, $check:ident) => {
        impl Tensor {
            #[doc = concat!("As the operator [`", stringify!($Trait), "`], but returns the error.")]
            pub fn $try_name(&self, other: impl Operand) -> Result<Self> {
                self.$check(stringify!($method))?;
                self.combine(Primitive::$Trait, other)
            }
        }

        /// Gives the variable a new tensor; its clones keep their values. The shape may not grow.
        impl<R: Operand> $Assign<R> for Tensor {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                *self = or_panic(self.$try_name(other).and_then(|result| self.same_shape(stringify!($assign), result)));
            }
        }

        operator!(@tensor $Trait::$method, $try_name, Tensor, f32 f64 i32 Complex32 Complex64);
        operator!(@tensor $Trait::$method, $try_name, &Tensor, f32 f64 i32 Complex32 Complex64);
    };
    (@tensor $Trait:ident::$method:ident, $try_name:ident, $Tensor:ty, $($Scalar:ty)*) => {
        impl<R: Operand> $Trait<R> for $Tensor {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: R) -> Tensor {
                or_panic(self.$try_name(other))
            }
        }

        $(impl $Trait<$Tensor> for $Scalar {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, tensor: $Tensor) -> Tensor {
                or_panic(tensor.term(stringify!($method), self).and_then(|scalar| scalar.$try_name(tensor)))
            }
        })*
    };
}

operator!(Add::add, AddAssign::add_assign, try_add, check_number);
operator!(Sub::sub, SubAssign::sub_assign, try_sub, check_number);
operator!(Mul::mul, MulAssign::mul_assign, try_mul, check_number);
operator!(Div::div, DivAssign::div_assign, try_div, check_inexact);

macro_rules! bit_operators {
    ($($Trait:ident::$method:ident, $try_name:ident;)*) => {$(
        operator!(@tensor $Trait::$method, $try_name, Tensor,);
        operator!(@tensor $Trait::$method, $try_name, &Tensor,);
    )*};
}

bit_operators! {
    BitAnd::bitand, try_bitwise_and;
    BitOr::bitor, try_bitwise_or;
    BitXor::bitxor, try_bitwise_xor;
    Shl::shl, try_left_shift;
    Shr::shr, try_right_shift;
}

impl Tensor {
    /// As the operator [`Neg`], but returns the error.
    pub fn try_neg(&self) -> Result<Self> {
        self.check_number("neg").map(|()| self.map(Primitive::Neg, self.dtype()))
    }

    fn same_shape(&self, op: &'static str, result: Self) -> Result<Self> {
        if result.shape() != self.shape() {
            let reason = "the result would be larger than the left operand; use the plain operator";
            return Err(crate::Error::shapes(op, self.shape(), result.shape(), reason));
        }
        Ok(result)
    }
}

impl Neg for &Tensor {
    type Output = Tensor;

    #[track_caller]
    fn neg(self) -> Tensor {
        or_panic(self.try_neg())
    }
}

impl Neg for Tensor {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        -&self
    }
}

impl Not for &Tensor {
    type Output = Tensor;

    #[track_caller]
    fn not(self) -> Tensor {
        self.bitwise_not()
    }
}

impl Not for Tensor {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        !&self
    }
}
