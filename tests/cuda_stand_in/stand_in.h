// What the stand-in libraries share. The variables that they read:
//
//   STAND_IN_CARD      compute capability, as in 86
//   STAND_IN_CARDS     how many identical cards
//   STAND_IN_MEMORY    bytes of memory on each
//   STAND_IN_DRIVER    the driver's CUDA version, as in 12040
//   STAND_IN_NVRTC     NVRTC's version, likewise
//   STAND_IN_REAL      a real NVRTC, which must then accept each kernel too
//   STAND_IN_NO_COMPILE  if set, NVRTC refuses every kernel
//   STAND_IN_WATCHDOG  1 if kernels have a time limit
//   STAND_IN_BUSY      1 if queued copies end only when they are waited for
//   STAND_IN_DRY       1 to run no kernel but anygpu's checks at first use, so that any work can be counted
//   STAND_IN_BROKEN    `cvt` or `mma`: that instruction gives wrong values
//   STAND_IN_FULL_MASK   __activemask() names every lane, which tests the check of masks
//   STAND_IN_CUBLAS_LATE  how often cuBLAS lacks the memory to start
//   STAND_IN_FAULT     FUNCTION:N:CODE fails its Nth call. -1 hangs and -2 crashes
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>

inline long setting(const char* name, long fallback) {
    const char* value = getenv(name);
    return value ? atol(value) : fallback;
}

inline bool is_broken(const char* instruction) {
    const char* broken = getenv("STAND_IN_BROKEN");
    return broken && !strcmp(broken, instruction);
}

// A real driver might let misuse pass, or corrupt memory. This one stops the process.
inline void require(bool holds, const char* rule) {
    if (!holds) {
        fprintf(stderr, "CUDA stand-in: %s\n", rule);
        abort();
    }
}

// A "cubin" is this line, and then the source exactly as NVRTC was given it.
#define IMAGE_HEADER "// stand-in cubin: NVRTC %d, sm_%d\n"

// For cuBLAS: requires a range to be within one allocation, and the stream to be the current context's.
extern "C" void stand_in_require_range(CUstream stream, const void* start, size_t bytes);
