//! Matrix products through cuBLAS.

use std::{
    ffi::{c_int, c_longlong},
    path::Path,
};

use super::{
    api::{DevicePointer, Opaque, Status, call},
    library::functions,
    locate::{Loadable, Version},
    search::Component,
};
use crate::{
    DType,
    backend::gpu::driver::{DriverResult, Fault, Handle, VendorMatmul, VendorMatrix},
};

functions! {
    struct Cublas;
    fn cublasGetProperty(c_int, &mut c_int) -> Status;
    fn cublasCreate_v2(&mut Opaque) -> Status;
    fn cublasDestroy_v2(Opaque) -> Status;
    fn cublasSetStream_v2(Opaque, Opaque) -> Status;
    fn cublasSetMathMode(Opaque, c_int) -> Status;
    fn cublasGemmStridedBatchedEx(
        Opaque, c_int, c_int, c_int, c_int, c_int, *const u8,
        DevicePointer, DataType, c_int, c_longlong,
        DevicePointer, DataType, c_int, c_longlong, *const u8,
        DevicePointer, DataType, c_int, c_longlong,
        c_int, ComputeType, c_int
    ) -> Status;
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) enum DataType {
    F32 = 0,
    F64 = 1,
    F16 = 2,
    BF16 = 14,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) enum ComputeType {
    F32 = 68,
    /// Full f32, which no setting of the environment can turn into TF32.
    F32Pedantic = 69,
    F64 = 70,
}

/// `CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION`. Without it, the parts of a 16-bit result may
/// be added up in 16 bits.
pub(super) const SUM_IN_FULL_PRECISION: c_int = 16;

const DEFAULT_ALGORITHM: c_int = -1;
const ALLOC_FAILED: Status = 3;

impl Loadable for Cublas {
    const COMPONENT: Component = Component::Cublas;

    fn load(path: &Path) -> Result<Self, String> {
        Self::load(path)
    }

    fn path(&self) -> &Path {
        &self.path
    }

    fn version(&self) -> Version {
        let [major, minor] = [0, 1].map(|property| {
            let mut value = 0;
            // SAFETY: this only writes the number.
            unsafe { call!(self, cublasGetProperty(property, &mut value)) }
                .map_or(0, |()| value as u32)
        });
        Version { major, minor }
    }
}

impl Cublas {
    pub fn check(&self, call: &str, status: Status) -> DriverResult<()> {
        match status {
            0 => Ok(()),
            ALLOC_FAILED => Err(Fault::OutOfMemory),
            _ => Err(Fault::Failed(format!("{call} gave status {status}"))),
        }
    }

    pub fn suits(&self, driver: Version, capability: Version) -> Result<(), String> {
        match self.version() {
            own if own.major > driver.major => {
                Err(format!("too new for a driver with CUDA {driver}"))
            }
            own if own.major > super::newest_major(capability) => {
                Err(format!("too new for a card of compute capability {capability}"))
            }
            own if own < super::oldest_version(capability) => {
                Err(format!("too old for a card of compute capability {capability}"))
            }
            _ => Ok(()),
        }
    }

    /// cuBLAS is column-major, so it is asked for the transpose of the product: `rhs^T x lhs^T`.
    ///
    /// # Safety
    ///
    /// The handle's context is current, no other thread uses the handle, and `address` gives the
    /// start of buffers that hold the matrices.
    pub unsafe fn multiply(
        &self,
        handle: Opaque,
        product: &VendorMatmul<'_>,
        address: impl Fn(&Handle) -> DevicePointer,
    ) -> DriverResult<()> {
        let VendorMatmul { dtype, output_dtype, size, lhs, rhs, output } = product;
        let [input, result] = [dtype, output_dtype].map(|dtype| match dtype {
            DType::F64 => DataType::F64,
            DType::F16 => DataType::F16,
            DType::BF16 => DataType::BF16,
            _ => DataType::F32,
        });
        let compute = match dtype {
            DType::F64 => ComputeType::F64,
            DType::F32 => ComputeType::F32Pedantic,
            _ => ComputeType::F32,
        };
        let (one, zero): (*const u8, *const u8) = match dtype {
            DType::F64 => (std::ptr::from_ref(&1f64).cast(), std::ptr::from_ref(&0f64).cast()),
            _ => (std::ptr::from_ref(&1f32).cast(), std::ptr::from_ref(&0f32).cast()),
        };
        let start = |matrix: &VendorMatrix<'_>, dtype: DType| {
            address(matrix.buffer) + (matrix.offset * dtype.size()) as u64
        };
        // SAFETY: as the caller promises. The planner has kept every size within a C int.
        unsafe {
            call!(
                self,
                cublasGemmStridedBatchedEx(
                    handle,
                    rhs.column_major.into(),
                    lhs.column_major.into(),
                    size.n as c_int,
                    size.m as c_int,
                    size.k as c_int,
                    one,
                    start(rhs, *dtype),
                    input,
                    rhs.leading as c_int,
                    rhs.batch_stride as c_longlong,
                    start(lhs, *dtype),
                    input,
                    lhs.leading as c_int,
                    lhs.batch_stride as c_longlong,
                    zero,
                    start(output, *output_dtype),
                    result,
                    output.leading as c_int,
                    output.batch_stride as c_longlong,
                    size.batches as c_int,
                    compute,
                    DEFAULT_ALGORITHM
                )
            )
        }
    }
}
