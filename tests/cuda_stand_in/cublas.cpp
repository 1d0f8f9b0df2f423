// A stand-in for cuBLAS: column-major, with the real library's checks of sizes and types.

#include "stand_in.h"

#include <cstdint>
#include <cstring>
#include <cublas_v2.h>
#include <vector>

struct cublasContext { cudaStream_t stream = nullptr; bool sums_in_f32 = false; };

namespace {

size_t size_of(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

// The stored matrix is `rows` x `columns`, before any transposition.
struct Matrix {
    const void* start;
    cudaDataType type;
    long rows, columns, leading, stride;

    void check(cudaStream_t stream, long batches) const {
        require(leading >= rows, "a leading dimension is too small");
        require(uintptr_t(start) % size_of(type) == 0, "a matrix is misaligned");
        stand_in_require_range(stream, start, ((batches - 1) * stride + (columns - 1) * leading + rows) * size_of(type));
    }

    double at(long batch, long row, long column) const {
        const long index = batch * stride + column * leading + row;
        switch (type) {
            case CUDA_R_64F: return static_cast<const double*>(start)[index];
            case CUDA_R_32F: return static_cast<const float*>(start)[index];
            case CUDA_R_16F: return __half2float(static_cast<const __half*>(start)[index]);
            default: return __bfloat162float(static_cast<const __nv_bfloat16*>(start)[index]);
        }
    }
};

}  // namespace

cublasStatus_t cublasGetProperty(libraryPropertyType property, int* value) { *value = property == MAJOR_VERSION ? 12 : 8; return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasCreate(cublasHandle_t* handle) {
    static long calls;
    if (++calls <= setting("STAND_IN_CUBLAS_LATE", 0)) return CUBLAS_STATUS_ALLOC_FAILED;
    *handle = new cublasContext;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) { delete handle; return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) { handle->sums_in_f32 = mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION; return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) { handle->stream = stream; return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k, const void* alpha,
    const void* A, cudaDataType Atype, int lda, long long strideA, const void* B, cudaDataType Btype, int ldb, long long strideB,
    const void* beta, void* C, cudaDataType Ctype, int ldc, long long strideC, int batches, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    const bool is_double = Atype == CUDA_R_64F, ta = transa == CUBLAS_OP_T, tb = transb == CUBLAS_OP_T;
    require(Atype == Btype && (Ctype == Atype || (Ctype == CUDA_R_32F && !is_double)) && algorithm == CUBLAS_GEMM_DEFAULT, "unexpected types");
    require(compute == (is_double ? CUBLAS_COMPUTE_64F : Atype == CUDA_R_32F ? CUBLAS_COMPUTE_32F_PEDANTIC : CUBLAS_COMPUTE_32F), "precision could be lost");
    require(size_of(Ctype) > 2 || handle->sums_in_f32, "parts could be added up in 16 bits");
    require(m > 0 && n > 0 && k > 0 && batches > 0 && batches <= 65535, "a size is out of range");
    const cudaDataType scale = is_double ? CUDA_R_64F : CUDA_R_32F;
    require(Matrix{alpha, scale, 1, 1, 1, 0}.at(0, 0, 0) == 1 && Matrix{beta, scale, 1, 1, 1, 0}.at(0, 0, 0) == 0, "alpha is not 1, or beta not 0");
    if (Atype == CUDA_R_16BF && setting("STAND_IN_CARD", 86) < 80) return CUBLAS_STATUS_NOT_SUPPORTED;

    const Matrix a{A, Atype, ta ? k : m, ta ? m : k, lda, strideA}, b{B, Btype, tb ? n : k, tb ? k : n, ldb, strideB};
    for (const Matrix& matrix : {a, b, Matrix{C, Ctype, m, n, ldc, strideC}}) matrix.check(handle->stream, batches);
    static long calls;
    if (calls++ == setting("STAND_IN_CUBLAS_CALLS", -1)) return CUBLAS_STATUS_NOT_SUPPORTED;
    stand_in_queue();
    // anygpu's check at first use is smaller than this.
    if (setting("STAND_IN_DRY", 0) && double(m) * n * k * batches > 1e5) return CUBLAS_STATUS_SUCCESS;
    k -= is_broken("cublas");
    for (long batch = 0; batch < batches; batch++) {
        for (long column = 0; column < n; column++) {
            std::vector<double> sums(m);
            for (long inner = 0; inner < k; inner++) {
                const double factor = tb ? b.at(batch, column, inner) : b.at(batch, inner, column);
                for (long row = 0; row < m; row++) sums[row] += factor * (ta ? a.at(batch, inner, row) : a.at(batch, row, inner));
            }
            for (long row = 0, first = batch * strideC + column * ldc; row < m; row++) {
                if (is_double) static_cast<double*>(C)[first + row] = sums[row];
                else if (Ctype == CUDA_R_16F) static_cast<__half*>(C)[first + row] = __float2half(sums[row]);
                else if (Ctype == CUDA_R_16BF) static_cast<__nv_bfloat16*>(C)[first + row] = __float2bfloat16(sums[row]);
                else static_cast<float*>(C)[first + row] = sums[row];
            }
        }
    }
    return CUBLAS_STATUS_SUCCESS;
}
