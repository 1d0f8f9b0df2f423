//! Fourier transforms of one line. None of them scales its result.

use std::sync::Arc;

use realfft::RealFftPlanner;
pub use realfft::{ComplexToReal, RealToComplex};
use rustfft::FftPlanner;
pub use rustfft::{Fft, FftDirection, FftNum};

/// Makes plans. Each has a planner of its own, since a planner keeps all that it has ever made.
pub trait Precision: FftNum {
    fn complex(len: usize, direction: FftDirection) -> Arc<dyn Fft<Self>>;
    fn real_to_complex(len: usize) -> Arc<dyn RealToComplex<Self>>;
    fn complex_to_real(len: usize) -> Arc<dyn ComplexToReal<Self>>;
}

macro_rules! precisions {
    ($($T:ty),*) => {$(
        impl Precision for $T {
            fn complex(len: usize, direction: FftDirection) -> Arc<dyn Fft<Self>> {
                FftPlanner::new().plan_fft(len, direction)
            }

            fn real_to_complex(len: usize) -> Arc<dyn RealToComplex<Self>> {
                RealFftPlanner::new().plan_fft_forward(len)
            }

            fn complex_to_real(len: usize) -> Arc<dyn ComplexToReal<Self>> {
                RealFftPlanner::new().plan_fft_inverse(len)
            }
        }
    )*};
}

precisions!(f32, f64);
