// What real source mentions and the shim only declares: cuBLAS and the other libraries, the driver, graphs, and 8-bit
// floats. Calling any of it is an error that names it.
#define CONVICT_LACKS(Result, name) template <typename... T> Result name(const T &...) { convict::lack(#name); }
#define CONVICT_HANDLE(name) typedef struct name##_context *name;

enum cudaDataType_t { CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_8I, CUDA_R_8U = 8, CUDA_R_32I = 10, CUDA_R_16BF = 14, CUDA_R_8F_E4M3 = 28, CUDA_R_8F_E5M2 };
typedef cudaDataType_t cudaDataType;

CONVICT_HANDLE(cublasHandle_t) CONVICT_HANDLE(cublasLtHandle_t) CONVICT_HANDLE(cusolverDnHandle_t) CONVICT_HANDLE(cusparseHandle_t) CONVICT_HANDLE(cudnnHandle_t)
enum cublasStatus_t {
    CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_NOT_INITIALIZED, CUBLAS_STATUS_ALLOC_FAILED = 3, CUBLAS_STATUS_INVALID_VALUE = 7, CUBLAS_STATUS_ARCH_MISMATCH,
    CUBLAS_STATUS_MAPPING_ERROR = 11, CUBLAS_STATUS_EXECUTION_FAILED = 13, CUBLAS_STATUS_INTERNAL_ERROR, CUBLAS_STATUS_NOT_SUPPORTED, CUBLAS_STATUS_LICENSE_ERROR,
};
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C };
enum cublasMath_t { CUBLAS_DEFAULT_MATH, CUBLAS_TENSOR_OP_MATH, CUBLAS_PEDANTIC_MATH, CUBLAS_TF32_TENSOR_OP_MATH };
enum cublasComputeType_t { CUBLAS_COMPUTE_16F = 64, CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_64F = 70, CUBLAS_COMPUTE_32I = 72, CUBLAS_COMPUTE_32F_FAST_16F = 74, CUBLAS_COMPUTE_32F_FAST_TF32 = 77 };
enum cublasGemmAlgo_t { CUBLAS_GEMM_DEFAULT = -1, CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99 };
enum cublasPointerMode_t { CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE };
enum cusolverStatus_t { CUSOLVER_STATUS_SUCCESS };
enum cusparseStatus_t { CUSPARSE_STATUS_SUCCESS };
enum cudnnStatus_t { CUDNN_STATUS_SUCCESS };
#define CONVICT_BLAS(name) CONVICT_LACKS(cublasStatus_t, cublas##name)
#define CONVICT_GEMM(type) CONVICT_BLAS(type##gemm) CONVICT_BLAS(type##gemmBatched) CONVICT_BLAS(type##gemmStridedBatched)
CONVICT_BLAS(Create) CONVICT_BLAS(Destroy) CONVICT_BLAS(SetStream) CONVICT_BLAS(GetStream) CONVICT_BLAS(SetMathMode) CONVICT_BLAS(SetPointerMode)
CONVICT_BLAS(SetWorkspace) CONVICT_BLAS(LtCreate) CONVICT_BLAS(LtDestroy) CONVICT_BLAS(Sgemv) CONVICT_BLAS(Saxpy) CONVICT_BLAS(Sscal)
CONVICT_GEMM(S) CONVICT_GEMM(D) CONVICT_GEMM(H) CONVICT_BLAS(GemmEx) CONVICT_BLAS(GemmBatchedEx) CONVICT_BLAS(GemmStridedBatchedEx)
CONVICT_LACKS(const char *, cublasGetStatusString) CONVICT_LACKS(const char *, cudnnGetErrorString)
CONVICT_LACKS(cusolverStatus_t, cusolverDnCreate) CONVICT_LACKS(cusolverStatus_t, cusolverDnDestroy)
CONVICT_LACKS(cudnnStatus_t, cudnnCreate) CONVICT_LACKS(cudnnStatus_t, cudnnDestroy) CONVICT_LACKS(cudnnStatus_t, cudnnSetStream)

enum CUresult { CUDA_SUCCESS };
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef cudaStream_t CUstream;
CONVICT_HANDLE(CUcontext) CONVICT_HANDLE(CUmodule) CONVICT_HANDLE(CUfunction)
CONVICT_LACKS(CUresult, cuInit) CONVICT_LACKS(CUresult, cuGetErrorString) CONVICT_LACKS(CUresult, cuGetErrorName) CONVICT_LACKS(CUresult, cuDeviceGet)
CONVICT_LACKS(CUresult, cuLaunchKernel) CONVICT_LACKS(CUresult, cuModuleGetFunction) CONVICT_LACKS(CUresult, cuModuleLoadData)

CONVICT_HANDLE(cudaGraph_t) CONVICT_HANDLE(cudaGraphExec_t) CONVICT_HANDLE(cudaGraphNode_t) CONVICT_HANDLE(cudaMemPool_t)
typedef unsigned long long cudaTextureObject_t;
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal, cudaStreamCaptureModeRelaxed };
enum cudaLaunchAttributeID { cudaLaunchAttributeProgrammaticStreamSerialization = 6 };
struct cudaLaunchAttribute {
    cudaLaunchAttributeID id;
    union { int programmaticStreamSerializationAllowed; } val;
};
struct cudaFuncAttributes {
    size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
    int maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion, maxDynamicSharedSizeBytes;
};
#define CONVICT_RUNTIME(name) CONVICT_LACKS(cudaError_t, cuda##name)
CONVICT_RUNTIME(GraphDestroy) CONVICT_RUNTIME(GraphExecDestroy) CONVICT_RUNTIME(GraphInstantiate) CONVICT_RUNTIME(GraphLaunch)
CONVICT_RUNTIME(StreamBeginCapture) CONVICT_RUNTIME(StreamEndCapture) CONVICT_RUNTIME(StreamIsCapturing) CONVICT_RUNTIME(FuncGetAttributes)
CONVICT_RUNTIME(MemGetInfo) CONVICT_RUNTIME(Memcpy2D) CONVICT_RUNTIME(Memcpy2DAsync) CONVICT_RUNTIME(MemcpyPeerAsync) CONVICT_RUNTIME(MallocPitch)
CONVICT_RUNTIME(HostRegister) CONVICT_RUNTIME(HostUnregister) CONVICT_RUNTIME(LaunchCooperativeKernel) CONVICT_RUNTIME(OccupancyMaxPotentialBlockSize)
CONVICT_RUNTIME(DeviceReset) CONVICT_RUNTIME(MemcpyFromSymbol)

typedef unsigned char __nv_fp8_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };
#define CONVICT_TINY(name) \
    struct name { \
        __nv_fp8_storage_t __x; \
        name() = default; \
        template <typename T> explicit name(T) { convict::lack(#name); } \
        template <typename T> explicit operator T() const { convict::lack(#name); } \
    };
CONVICT_TINY(__nv_fp8_e4m3) CONVICT_TINY(__nv_fp8_e5m2) CONVICT_TINY(__nv_fp8_e8m0) CONVICT_TINY(__nv_fp4_e2m1)
CONVICT_LACKS(__half, __nv_cvt_fp8_to_halfraw) CONVICT_LACKS(__nv_fp8_storage_t, __nv_cvt_float_to_fp8) CONVICT_LACKS(__nv_bfloat16, __nv_cvt_e8m0_to_bf16raw)
