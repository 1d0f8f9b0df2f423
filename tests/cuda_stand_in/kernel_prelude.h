// Lets CUDA C compile as host C++. A block's threads are fibers that take turns between barriers.
// It includes no header, so generated code gets no more than NVRTC would give it.

static Launch* launch;

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...) __attribute__((used))
#define __shared__ __attribute__((section("shared_memory"))) static
#define threadIdx launch->thread_index
#define blockIdx launch->block_index
#define blockDim launch->block
#define gridDim launch->grid
#define __syncthreads() launch->barrier()

template <class To, class From> inline To bits(From value) { To result; __builtin_memcpy(&result, &value, sizeof result); return result; }
inline float __uint_as_float(unsigned x) { return bits<float>(x); }
inline unsigned __float_as_uint(float x) { return bits<unsigned>(x); }
inline double __longlong_as_double(long long x) { return bits<double>(x); }
inline long long __double_as_longlong(double x) { return bits<long long>(x); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
template <class T> inline T min(T a, T b) { return a < b ? a : b; }
template <class T> inline T max(T a, T b) { return a < b ? b : a; }

#define MATH(name, ...) extern "C" { double name(__VA_ARGS__(double)); float name##f(__VA_ARGS__(float)); }
#define ONE(T) T
#define TWO(T) T, T
#define THREE(T) T, T, T
#define WITH_INT(T) T, int
MATH(fabs, ONE) MATH(floor, ONE) MATH(ceil, ONE) MATH(rint, ONE) MATH(trunc, ONE) MATH(sqrt, ONE)
MATH(exp, ONE) MATH(exp2, ONE) MATH(log, ONE) MATH(log2, ONE) MATH(log10, ONE)
MATH(sin, ONE) MATH(cos, ONE) MATH(tan, ONE)
MATH(asin, ONE) MATH(acos, ONE) MATH(atan, ONE) MATH(sinh, ONE) MATH(cosh, ONE) MATH(tanh, ONE)
MATH(asinh, ONE) MATH(acosh, ONE) MATH(atanh, ONE) MATH(log1p, ONE) MATH(expm1, ONE) MATH(fmod, TWO)
MATH(pow, TWO) MATH(atan2, TWO) MATH(fmin, TWO) MATH(fmax, TWO) MATH(fma, THREE) MATH(ldexp, WITH_INT)
extern "C" int ilogb(double);
extern "C" int ilogbf(float);

#define ATOMIC(name, update) template <class T> inline T name(T* at, T x) { T old = *at; *at = update; return old; }
ATOMIC(atomicAdd, T(unsigned(old) + unsigned(x))) ATOMIC(atomicSub, T(unsigned(old) - unsigned(x)))
inline float atomicAdd(float* at, float x) { float old = *at; *at = old + x; return old; }
ATOMIC(atomicAnd, old & x) ATOMIC(atomicOr, old | x) ATOMIC(atomicXor, old ^ x)
ATOMIC(atomicMin, min(old, x)) ATOMIC(atomicMax, max(old, x)) ATOMIC(atomicExch, x)
template <class T> inline T atomicCAS(T* at, T expected, T x) { T old = *at; if (old == expected) *at = x; return old; }

// There is no __activemask(): it says which lanes happen to be together, which WGSL has no use for.
inline void __syncwarp(unsigned mask) { launch->warp_exchange("__syncwarp", mask, 0); }
template <class T> inline T __shfl_sync(unsigned mask, T x, unsigned source) {
    unsigned long long word = 0;
    __builtin_memcpy(&word, &x, sizeof x);
    return bits<T>(launch->warp_exchange("__shfl_sync", mask, word)[source % 32]);
}
inline unsigned __ballot_sync(unsigned mask, bool holds) {
    const unsigned long long* all = launch->warp_exchange("__ballot_sync", mask, holds);
    unsigned ballot = 0;
    for (unsigned lane = 0; lane < 32; lane++) ballot |= unsigned(all[lane] == 1) << lane;
    return launch->broken.ballot ? ~0u : ballot;
}

extern "C" __attribute__((weak)) char __start_shared_memory[], __stop_shared_memory[];
inline unsigned long __cvta_generic_to_shared(const void* at) { return (const char*)at - __start_shared_memory; }

// The driver turns each `asm` statement into a call of this, with its operands in order.
template <class... T> __attribute__((always_inline)) inline void ptx(const char* text, T&... operands) {
    void* const at[] = {(void*)&operands...};
    if (!__builtin_strcmp(text, "cvt.f32.f16 %0, %1;")) {
        const bool is_dropped = launch->broken.widen || (launch->broken.subnormal && !(*(unsigned short*)at[1] & 0x7c00));
        *(float*)at[0] = is_dropped ? 0 : *(_Float16*)at[1];
    } else if (!__builtin_strcmp(text, "cvt.rn.f16.f32 %0, %1;")) {
        *(_Float16*)at[0] = bits<float>(*(unsigned*)at[1] & (launch->broken.narrow ? ~0x1fffu : ~0u));
    } else {
        launch->warp_instruction(text, at);
    }
}

// The thread sanitizer has the compiler call these before each access to memory. Its library is not linked.
#ifdef __SANITIZE_THREAD__
#define HOOK extern "C" __attribute__((no_sanitize("thread"), used, visibility("hidden"))) void
#define ACCESSES(bytes) \
    HOOK __tsan_read##bytes(void* at) { launch->count_access(at, bytes, false); } \
    HOOK __tsan_write##bytes(void* at) { launch->count_access(at, bytes, true); }
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
HOOK __tsan_read_range(void* at, long bytes) { launch->count_access(at, bytes, false); }
HOOK __tsan_write_range(void* at, long bytes) { launch->count_access(at, bytes, true); }
HOOK __tsan_init() {}
#endif

// Each parameter is read as the kernel declares it. A pointer is followed by its size.
template <class T> inline void check(void**, T*) {}
template <class T> inline void check(void** parameter, T**) { launch->require_range(*(void**)parameter[0], *(unsigned*)parameter[1]); }
template <class T> inline T read(void* parameter) { T value; __builtin_memcpy((void*)&value, parameter, sizeof value); return value; }
template <int... I> struct Indices {};
template <class... T, int... I> inline void call(void (*kernel)(T...), bool only_check, Indices<I...>) {
    if (only_check) (check(launch->parameters + I, (T*)0), ...);
    else kernel(read<T>(launch->parameters[I])...);
}
template <class... T> inline void call(void (*kernel)(T...), bool only_check) { call(kernel, only_check, Indices<__integer_pack(sizeof...(T))...>()); }

// Shared memory is dirty at the start of each block.
#define STAND_IN_ENTRY(kernel) \
    extern "C" __attribute__((no_sanitize("thread"))) void stand_in_check(Launch* state) { launch = state; launch->shared_start = __start_shared_memory; launch->shared_end = __stop_shared_memory; call(kernel, true); } \
    extern "C" void stand_in_thread() { call(kernel, false); } \
    extern "C" void stand_in_block() { for (char* at = __start_shared_memory; at != __stop_shared_memory; at++) *at = char(0xcd); }
