//! The types `Real` and `Scalar`, for kernels that serve real and complex numbers of both precisions.

use super::template;
use crate::DType;

pub(super) fn templates(number: DType) -> Vec<&'static str> {
    vec![
        if number.real() == DType::F64 {
            template!("numbers/double")
        } else {
            template!("numbers/single")
        },
        if number.is_complex() { template!("numbers/complex") } else { template!("numbers/real") },
        template!("numbers/common"),
    ]
}
