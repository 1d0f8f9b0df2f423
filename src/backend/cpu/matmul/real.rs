//! The arithmetic that the matmul kernels need, for f32 and f64 and any instruction set.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use pulp::Simd;

use crate::Element;

pub(in crate::backend::cpu) trait Real:
    Element + Pod + std::ops::AddAssign + std::ops::Mul<Output = Self>
{
    type Vector<S: Simd>: Pod;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn add<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn mul_add<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;
    fn sum<S: Simd>(simd: S, vector: Self::Vector<S>) -> Self;

    #[inline(always)]
    fn lanes<S: Simd>() -> usize {
        size_of::<Self::Vector<S>>() / size_of::<Self>()
    }

    /// The vector at the start of a slice.
    #[inline(always)]
    fn load<S: Simd>(values: &[Self]) -> Self::Vector<S> {
        bytemuck::pod_read_unaligned(cast_slice(&values[..Self::lanes::<S>()]))
    }

    #[inline(always)]
    fn store<S: Simd>(vector: Self::Vector<S>, values: &mut [Self]) {
        cast_slice_mut(&mut values[..Self::lanes::<S>()])
            .copy_from_slice(bytemuck::bytes_of(&vector));
    }
}

macro_rules! arithmetic {
    ($vector:ident, $splat:ident, $add:ident, $mul_add:ident, $sum:ident) => {
        type Vector<S: Simd> = S::$vector;

        #[inline(always)]
        fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
            simd.$splat(value)
        }

        #[inline(always)]
        fn add<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
            simd.$add(a, b)
        }

        #[inline(always)]
        fn mul_add<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
            simd.$mul_add(a, b, c)
        }

        #[inline(always)]
        fn sum<S: Simd>(simd: S, vector: S::$vector) -> Self {
            simd.$sum(vector)
        }
    };
}

impl Real for f64 {
    arithmetic!(f64s, splat_f64s, add_f64s, mul_add_e_f64s, reduce_sum_f64s);
}

impl Real for f32 {
    arithmetic!(f32s, splat_f32s, add_f32s, mul_add_e_f32s, reduce_sum_f32s);
}
