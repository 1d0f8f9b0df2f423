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
//   STAND_IN_BUSY      1 to hold all queued work back, until it is waited for or `stand_in_finish` is called
//   STAND_IN_DRY       1 to run no kernel but anygpu's checks at first use, so that any work can be counted
//   STAND_IN_TRAFFIC   1 to count the bytes that kernels load and store
//   STAND_IN_LOCAL     the bytes of local memory that a thread of a kernel named `hungry` takes
//   STAND_IN_BROKEN    what goes wrong: `mma` or `cublas` gives wrong sums; `narrow` rounds f16 towards zero;
//                      `subnormal` widens those to zero; `widen` is wrong; `ballot` names every lane
//   STAND_IN_CUBLAS_CALLS  how many products cuBLAS takes before it refuses one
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

// A "cubin" or "PTX" is this line, and then the source exactly as NVRTC was given it.
#define IMAGE_HEADER "// stand-in image: NVRTC %d, architecture %d, PTX %d\n"

// For cuBLAS: requires a range to be within one allocation, and the stream to be the current context's.
extern "C" void stand_in_require_range(CUstream stream, const void* start, size_t bytes);
// For cuBLAS: adds a piece of work to the current context's stream.
extern "C" void stand_in_queue();

// For tests: the totals of the process so far.
struct Counts {
    // Calls that would have blocked, since work was still queued.
    long blocked;
    // An allocation of up to 1 MiB stays in the cache, so a launch loads each of its bytes at most once.
    long bytes_loaded, bytes_stored;
};
extern "C" Counts stand_in_counts();
// For tests: the device catches up with all the work that is queued.
extern "C" void stand_in_finish();
