// CUDA's runtime API. Everything is synchronous, on one device with an H100's limits.
#include <tuple>
#include <utility>

enum cudaMemcpyKind { cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize = 8, cudaFuncAttributePreferredSharedMemoryCarveout };
enum cudaFuncCache { cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1, cudaFuncCachePreferEqual };
enum cudaDeviceAttr {
    cudaDevAttrMaxThreadsPerBlock = 1, cudaDevAttrMaxGridDimX = 5, cudaDevAttrMaxGridDimY, cudaDevAttrMaxGridDimZ,
    cudaDevAttrMaxSharedMemoryPerBlock, cudaDevAttrWarpSize = 10, cudaDevAttrMultiProcessorCount = 16,
    cudaDevAttrMaxThreadsPerMultiProcessor = 39, cudaDevAttrComputeCapabilityMajor = 75, cudaDevAttrComputeCapabilityMinor,
    cudaDevAttrMaxSharedMemoryPerBlockOptin = 97,
};
enum { cudaStreamDefault, cudaStreamNonBlocking, cudaEventDefault = 0, cudaEventBlockingSync, cudaEventDisableTiming };
enum { cudaHostAllocDefault, cudaHostAllocPortable, cudaHostAllocMapped, cudaMemAttachGlobal = 1, cudaSharedmemCarveoutMaxShared = 100 };
#define cudaStreamLegacy ((cudaStream_t)1)
#define cudaStreamPerThread ((cudaStream_t)2)
typedef struct CUevent_st *cudaEvent_t;

// It has few multiprocessors, so that a grid-stride loop goes round in a small case too.
struct cudaDeviceProp {
    char name[256] = "convict's host shim";
    size_t totalGlobalMem = 80ull << 30, totalConstMem = 64 << 10;
    size_t sharedMemPerBlock = 48 << 10, sharedMemPerBlockOptin = 227 << 10, sharedMemPerMultiprocessor = 228 << 10;
    int major = __CUDA_ARCH__ / 100, minor = __CUDA_ARCH__ / 10 % 10, multiProcessorCount = 2, warpSize = 32;
    int maxThreadsPerBlock = 1024, maxThreadsPerMultiProcessor = 2048, maxBlocksPerMultiProcessor = 32;
    int maxThreadsDim[3] = {1024, 1024, 64}, maxGridSize[3] = {0x7fffffff, 65535, 65535};
    int regsPerBlock = 65536, regsPerMultiprocessor = 65536, l2CacheSize = 50 << 20, integrated = 0, cooperativeLaunch = 0;
};

namespace convict {
cudaError_t opt_in(const void *kernel, int bytes, Line line);
// Memory that `is_for_both` may be used by host code too.
cudaError_t allocate(void **pointer, size_t size, bool is_for_both, Line line);
cudaError_t release(void *memory);
cudaError_t fill(void *to, int byte, size_t size);
cudaError_t copy(void *to, const void *from, size_t size);
}  // namespace convict

inline cudaError_t cudaPeekAtLastError() { return (cudaError_t)convict::control.pending_error; }
inline cudaError_t cudaGetLastError() { return (cudaError_t)std::exchange(convict::control.pending_error, cudaSuccess); }
inline const char *cudaGetErrorString(cudaError_t error) { return error && convict::control.reason ? convict::control.reason : error ? "an error" : "no error"; }
inline const char *cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

#define CONVICT_DONE(name) template <typename... T> cudaError_t name(const T &...) { return cudaSuccess; }
CONVICT_DONE(cudaDeviceSynchronize) CONVICT_DONE(cudaStreamSynchronize) CONVICT_DONE(cudaStreamDestroy) CONVICT_DONE(cudaStreamQuery)
CONVICT_DONE(cudaStreamWaitEvent) CONVICT_DONE(cudaEventRecord) CONVICT_DONE(cudaEventSynchronize) CONVICT_DONE(cudaEventQuery)
CONVICT_DONE(cudaEventDestroy) CONVICT_DONE(cudaSetDevice) CONVICT_DONE(cudaFuncSetCacheConfig) CONVICT_DONE(cudaMemPrefetchAsync)
#define CONVICT_GIVES(name, value) template <typename T, typename... U> cudaError_t name(T *result, const U &...) { return *result = value, cudaSuccess; }
CONVICT_GIVES(cudaStreamCreate, nullptr) CONVICT_GIVES(cudaStreamCreateWithFlags, nullptr) CONVICT_GIVES(cudaStreamCreateWithPriority, nullptr)
CONVICT_GIVES(cudaEventCreate, nullptr) CONVICT_GIVES(cudaEventCreateWithFlags, nullptr) CONVICT_GIVES(cudaEventElapsedTime, 0)
CONVICT_GIVES(cudaGetDevice, 0) CONVICT_GIVES(cudaGetDeviceCount, 1) CONVICT_GIVES(cudaGetDeviceProperties, cudaDeviceProp())
CONVICT_GIVES(cudaRuntimeGetVersion, CUDA_VERSION) CONVICT_GIVES(cudaDriverGetVersion, CUDA_VERSION)
CONVICT_GIVES(cudaOccupancyMaxActiveBlocksPerMultiprocessor, 2)

inline cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int) {
    const cudaDeviceProp own;
    switch (attribute) {
        case cudaDevAttrMaxThreadsPerBlock: return *value = own.maxThreadsPerBlock, cudaSuccess;
        case cudaDevAttrMaxGridDimX: case cudaDevAttrMaxGridDimY: case cudaDevAttrMaxGridDimZ:
            return *value = own.maxGridSize[attribute - cudaDevAttrMaxGridDimX], cudaSuccess;
        case cudaDevAttrMaxSharedMemoryPerBlock: return *value = own.sharedMemPerBlock, cudaSuccess;
        case cudaDevAttrMaxSharedMemoryPerBlockOptin: return *value = own.sharedMemPerBlockOptin, cudaSuccess;
        case cudaDevAttrWarpSize: return *value = own.warpSize, cudaSuccess;
        case cudaDevAttrMultiProcessorCount: return *value = own.multiProcessorCount, cudaSuccess;
        case cudaDevAttrMaxThreadsPerMultiProcessor: return *value = own.maxThreadsPerMultiProcessor, cudaSuccess;
        case cudaDevAttrComputeCapabilityMajor: return *value = own.major, cudaSuccess;
        case cudaDevAttrComputeCapabilityMinor: return *value = own.minor, cudaSuccess;
    }
    convict::lack("that attribute of a device");
}

#define CONVICT_ALLOCATES(name, Option, is_for_both) \
    template <typename T> cudaError_t name(T **pointer, size_t size, Option = {}, convict::Line line = {}) { \
        return convict::allocate((void **)pointer, size, is_for_both, line); \
    }
CONVICT_ALLOCATES(cudaMalloc, int, false) CONVICT_ALLOCATES(cudaMallocAsync, cudaStream_t, false)
CONVICT_ALLOCATES(cudaMallocManaged, unsigned, true) CONVICT_ALLOCATES(cudaMallocHost, unsigned, true) CONVICT_ALLOCATES(cudaHostAlloc, unsigned, true)
inline cudaError_t cudaFree(void *memory) { return convict::release(memory); }
inline cudaError_t cudaFreeAsync(void *memory, cudaStream_t) { return cudaFree(memory); }
inline cudaError_t cudaFreeHost(void *memory) { return cudaFree(memory); }
inline cudaError_t cudaMemset(void *to, int byte, size_t size) { return convict::fill(to, byte, size); }
inline cudaError_t cudaMemsetAsync(void *to, int byte, size_t size, cudaStream_t = nullptr) { return cudaMemset(to, byte, size); }
inline cudaError_t cudaMemcpy(void *to, const void *from, size_t size, cudaMemcpyKind) { return convict::copy(to, from, size); }
inline cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, cudaMemcpyKind kind, cudaStream_t = nullptr) {
    return cudaMemcpy(to, from, size, kind);
}
template <typename T>
cudaError_t cudaMemcpyToSymbolAsync(T &symbol, const void *from, size_t size, size_t offset = 0, cudaMemcpyKind = {}, cudaStream_t = nullptr, convict::Line line = {}) {
    if (offset + size > sizeof symbol) return convict::refuse(cudaErrorInvalidValue, "a copy is larger than its symbol", line);
    return convict::copy((char *)&symbol + offset, from, size);
}
#define cudaMemcpyToSymbol cudaMemcpyToSymbolAsync
template <typename T> cudaError_t cudaGetSymbolAddress(void **address, T &symbol) { return *address = (void *)&symbol, cudaSuccess; }

template <typename Kernel> cudaError_t cudaFuncSetAttribute(Kernel *kernel, cudaFuncAttribute attribute, int value, convict::Line line = {}) {
    return attribute == cudaFuncAttributeMaxDynamicSharedMemorySize ? convict::opt_in((const void *)kernel, value, line) : cudaSuccess;
}

template <typename... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 size, void **arguments, size_t shared = 0, cudaStream_t = nullptr, convict::Line line = {}) {
    return std::apply(convict::launch(line, kernel, grid, size, shared), std::tuple<Parameters...>{*(Parameters *)*arguments++...});
}

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
    struct cudaLaunchAttribute *attrs;
    unsigned numAttrs;
};
template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...), Arguments &&...arguments) {
    return convict::launch({}, kernel, config->gridDim, config->blockDim, config->dynamicSmemBytes)(Parameters(arguments)...);
}
