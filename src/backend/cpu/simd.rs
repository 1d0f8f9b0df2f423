//! The choice of instruction set, and memory that suits it and the caches.

use std::{cell::RefCell, sync::LazyLock};

use bytemuck::{Pod, Zeroable};
use half::{f16, slice::HalfFloatSliceExt};
use pulp::{Arch, Simd, WithSimd};

use crate::platform::variables;

/// The best that the CPU has, unless `ANYGPU_SIMD` asks for less.
static ARCH: LazyLock<Arch> = LazyLock::new(|| match variables::text("ANYGPU_SIMD").as_deref() {
    // SAFETY: every browser has it, and one without would refuse the whole module.
    #[cfg(web)]
    None => Arch::Simd128(unsafe { pulp::wasm::Simd128::new_unchecked() }),
    #[cfg(not(web))]
    None => Arch::new(),
    Some("off") => Arch::Scalar,
    #[cfg(target_arch = "x86_64")]
    Some("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
    Some(other) => {
        log::warn!("ignoring ANYGPU_SIMD={other}: use `avx2` (on x86-64) or `off`");
        Arch::new()
    }
});

/// The size of a core's L2 cache. Only x86 tells; other current CPUs have at least the default.
pub(super) static L2_BYTES: LazyLock<usize> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    if let kib @ 1.. = std::arch::x86_64::__cpuid(0x8000_0006).ecx >> 16 {
        return kib as usize * 1024;
    }
    1 << 20
});

/// Runs code compiled for the chosen instruction set. That covers only what is inlined into it,
/// hence the `#[inline(always)]` on all that it calls.
#[inline(always)]
pub(super) fn dispatch<Op: WithSimd>(op: Op) -> Op::Output {
    ARCH.dispatch(op)
}

/// As [`dispatch`], for an `#[inline(always)]` closure. The bound makes it `FnOnce` alone: any
/// other closure is called through a shim, which may not be inlined and then has no SIMD.
#[inline(always)]
pub(super) fn vectorize<R>(work: impl FnOnce() -> R) -> R {
    dispatch(work)
}

/// As [`dispatch`] with AVX2, where [`eight_halves`] is one instruction. `None` on other CPUs.
pub(super) fn dispatch_with_halves<Op: WithSimd>(op: Op) -> Option<Op::Output> {
    #[cfg(target_arch = "x86_64")]
    if has_fma() && std::is_x86_feature_detected!("f16c") {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn run<Op: WithSimd>(op: Op, simd: pulp::x86::V3) -> Op::Output {
            op.with_simd(simd)
        }
        // SAFETY: the CPU has F16C, and `V3` vouches for the rest.
        return pulp::x86::V3::try_new().map(|simd| unsafe { run(op, simd) });
    }
    drop(op);
    None
}

/// # Safety
///
/// Only within [`dispatch_with_halves`].
#[inline(always)]
pub(super) unsafe fn eight_halves(halves: [f16; 8]) -> [f32; 8] {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: that has seen that the CPU has F16C.
    return bytemuck::cast(unsafe { std::arch::x86_64::_mm256_cvtph_ps(bytemuck::cast(halves)) });
    #[cfg(not(target_arch = "x86_64"))]
    halves.map(f16::to_f32)
}

/// On x86, `half` makes a call for every eight values.
pub(super) fn widen_halves(halves: &[f16], out: &mut [f32]) {
    struct Widen<'a>(&'a [[f16; 8]], &'a mut [[f32; 8]]);
    impl WithSimd for Widen<'_> {
        type Output = usize;
        #[inline(always)]
        fn with_simd<S: Simd>(self, _: S) -> usize {
            for (&halves, out) in self.0.iter().zip(self.1) {
                // SAFETY: this is dispatched just below.
                *out = unsafe { eight_halves(halves) };
            }
            8 * self.0.len()
        }
    }
    let done =
        dispatch_with_halves(Widen(halves.as_chunks().0, out.as_chunks_mut().0)).unwrap_or(0);
    halves[done..].convert_to_f32_slice(&mut out[done..]);
}

#[cfg(target_arch = "x86_64")]
pub(super) fn avx2() -> Option<pulp::x86::V3> {
    match *ARCH {
        Arch::V4(simd) => Some(*simd),
        Arch::V3(simd) => Some(simd),
        _ => None,
    }
}

pub(super) fn has_fma() -> bool {
    !cfg!(web) && !matches!(*ARCH, Arch::Scalar)
}

pub(super) fn name() -> &'static str {
    struct Lanes;
    impl WithSimd for Lanes {
        type Output = usize;
        fn with_simd<S: Simd>(self, _: S) -> usize {
            S::F32_LANES
        }
    }
    match dispatch(Lanes) {
        16 => "AVX-512",
        8 => "AVX2",
        4 if cfg!(web) => "wasm SIMD",
        4 => "NEON",
        _ => "baseline",
    }
}

/// `out[i] = f(a[i], ..)` in SIMD, over slices that are cast to the closure's types.
macro_rules! map_lanes {
    ($out:expr, |$($x:ident: $T:ty),+| -> $R:ty $body:block) => {{
        let out: &mut [$R] = bytemuck::cast_slice_mut($out);
        $(let $x: &[$T] = bytemuck::cast_slice($x);)+
        $crate::backend::cpu::simd::vectorize(
            #[inline(always)]
            move || {
                $(let $x = &$x[..out.len()];)+
                for lane in 0..out.len() {
                    $(let $x = $x[lane];)+
                    out[lane] = $body;
                }
            },
        )
    }};
}
pub(super) use map_lanes;

/// A cache line, which is also the widest vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Line([u8; 64]);

/// Scratch memory aligned for any vector.
#[derive(Default)]
pub(super) struct Scratch {
    lines: Vec<Line>,
    /// How many of them are in use. The others are left from an earlier user.
    len: usize,
}

thread_local! {
    /// Aligned memory takes longer to allocate than a small operation does to run.
    static SPARE: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}
const MAX_SPARE: usize = 16;
const MAX_SPARE_LINES: usize = 1024;

impl Scratch {
    /// Room for `len` values. Those that it already had are kept, and the others are zero.
    #[inline]
    pub fn resized<T: Pod>(&mut self, len: usize) -> &mut [T] {
        let stale = self.len..self.grow(len * size_of::<T>());
        if !stale.is_empty() {
            self.lines[stale].fill(Line::zeroed());
        }
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..len]
    }

    /// As [`Self::resized`], for bytes that will be written before they are read.
    #[inline]
    pub fn room(&mut self, bytes: usize) -> &mut [u8] {
        self.grow(bytes);
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..bytes]
    }

    /// Returns the end of the lines in use that may hold old values.
    #[inline]
    fn grow(&mut self, bytes: usize) -> usize {
        self.len = self.len.max(bytes.div_ceil(size_of::<Line>()));
        if self.lines.len() >= self.len {
            return self.len;
        }
        if self.lines.is_empty()
            && let Ok(Some(spare)) = SPARE.try_with(|spare| spare.borrow_mut().pop())
        {
            self.lines = spare;
        }
        let old = self.lines.len();
        self.lines.resize(self.len.max(old), Line::zeroed());
        self.len.min(old)
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.lines[..self.len])
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if (1..=MAX_SPARE_LINES).contains(&self.lines.capacity()) {
            // It fails only while this thread is ending.
            let _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < MAX_SPARE {
                    spare.push(std::mem::take(&mut self.lines));
                }
            });
        }
    }
}

/// Asks for the cache lines of `values` ahead of their use.
#[inline(always)]
pub(super) fn prefetch<T>(values: &[T]) {
    prefetch_beyond(values, 0);
}

/// Asks for the line at an address to be brought to the second cache. It need not be valid memory.
#[inline(always)]
pub(super) fn prefetch_far(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch accesses nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(
            std::ptr::without_provenance(address),
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// As [`prefetch`], for what lies some bytes further on. That need not be valid memory.
#[inline(always)]
pub(super) fn prefetch_beyond<T>(values: &[T], distance: usize) {
    for number in 0..size_of_val(values).div_ceil(size_of::<Line>()) {
        let line = values.as_ptr().cast::<i8>().wrapping_add(distance + number * size_of::<Line>());
        #[cfg(target_arch = "x86_64")]
        // SAFETY: SSE is part of x86-64, and a prefetch accesses nothing.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(line);
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = line;
    }
}
