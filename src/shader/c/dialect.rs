//! Where CUDA C and OpenCL C differ.

use naga::{AtomicFunction, BuiltIn};

use crate::shader::scalar::{Function, Kind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dialect {
    #[cfg_attr(not(cuda), allow(dead_code))]
    Cuda,
    #[cfg_attr(not(opencl), allow(dead_code))]
    OpenCl,
    /// With `cl_intel_subgroups` or `cl_khr_subgroup_shuffle`.
    #[cfg_attr(not(opencl), allow(dead_code))]
    OpenClWithShuffles,
}

const CUDA_PREAMBLE: &str = "\
#define FUNCTION static __device__ __forceinline__
typedef long long i64;
typedef unsigned long long u64;";

const OPENCL_PREAMBLE: &str = "\
#define FUNCTION static inline __attribute__((always_inline))
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef long i64;
typedef unsigned long u64;";

impl Dialect {
    pub(super) fn pick<T>(self, cuda: T, opencl: T) -> T {
        if self == Self::Cuda { cuda } else { opencl }
    }

    pub(super) fn extension(self) -> &'static str {
        self.pick("cu", "cl")
    }

    pub(super) fn preamble(self) -> String {
        format!(
            "{}\ntypedef int i32;\ntypedef unsigned int u32;\ntypedef float f32;",
            self.pick(CUDA_PREAMBLE, OPENCL_PREAMBLE)
        )
    }

    pub(super) fn kernel_qualifiers(self, [x, y, z]: [u32; 3], min_resident: u32) -> String {
        match self {
            Self::Cuda if min_resident > 1 => {
                format!("extern \"C\" __global__ __launch_bounds__({}, {min_resident})", x * y * z)
            }
            Self::Cuda => format!("extern \"C\" __global__ __launch_bounds__({})", x * y * z),
            Self::OpenCl | Self::OpenClWithShuffles => {
                format!("__kernel __attribute__((reqd_work_group_size({x}, {y}, {z})))")
            }
        }
    }

    pub(super) fn barrier(self) -> &'static str {
        self.pick("__syncthreads();", "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);")
    }

    /// One component of a built-in vector.
    pub(super) fn input(self, input: BuiltIn, axis: usize) -> String {
        let (cuda, opencl) = match input {
            BuiltIn::LocalInvocationId => ("threadIdx", "get_local_id"),
            BuiltIn::WorkGroupId => ("blockIdx", "get_group_id"),
            BuiltIn::NumWorkGroups => ("gridDim", "get_num_groups"),
            _ => ("blockDim", "get_local_size"),
        };
        self.pick(format!("{cuda}.{}", ["x", "y", "z"][axis]), format!("(u32){opencl}({axis})"))
    }

    pub(super) fn atomic(self, function: AtomicFunction) -> &'static str {
        match function {
            AtomicFunction::Add => self.pick("atomicAdd", "atomic_add"),
            AtomicFunction::Subtract => self.pick("atomicSub", "atomic_sub"),
            AtomicFunction::And => self.pick("atomicAnd", "atomic_and"),
            AtomicFunction::InclusiveOr => self.pick("atomicOr", "atomic_or"),
            AtomicFunction::ExclusiveOr => self.pick("atomicXor", "atomic_xor"),
            AtomicFunction::Min => self.pick("atomicMin", "atomic_min"),
            AtomicFunction::Max => self.pick("atomicMax", "atomic_max"),
            AtomicFunction::Exchange { compare: None } => self.pick("atomicExch", "atomic_xchg"),
            AtomicFunction::Exchange { .. } => self.pick("atomicCAS", "atomic_cmpxchg"),
        }
    }

    /// A function of `math.h`, such as `fmin`.
    pub(super) fn float_function(self, name: &str, kind: Kind) -> String {
        format!("{name}{}", if self == Self::Cuda && kind == Kind::F32 { "f" } else { "" })
    }

    pub(super) fn function(self, function: Function, kind: Kind) -> String {
        self.float_function(&format!("{function:?}").to_lowercase(), kind)
    }

    pub(super) fn leading_zeros(self, kind: Kind) -> &'static str {
        self.pick(if kind.bytes() == 8 { "__clzll" } else { "__clz" }, "clz")
    }

    pub(super) fn count_ones(self, kind: Kind) -> &'static str {
        self.pick(if kind.bytes() == 8 { "__popcll" } else { "__popc" }, "popcount")
    }

    /// The function between a float and the unsigned integer of its bits.
    pub(super) fn bitcast(self, to: Kind) -> &'static str {
        match to {
            Kind::F32 => self.pick("__uint_as_float", "as_float"),
            Kind::F64 => self.pick("__longlong_as_double", "as_double"),
            Kind::U32 => self.pick("__float_as_uint", "as_uint"),
            _ => self.pick("(u64)__double_as_longlong", "as_ulong"),
        }
    }
}
