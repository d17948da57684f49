// The part of CUDA's runtime API that launches kernels and moves memory. Everything is synchronous.
#include <tuple>

enum cudaMemcpyKind { cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize = 8 };

inline cudaError_t cudaPeekAtLastError() { return (cudaError_t)convict::control.pending_error; }
inline cudaError_t cudaGetLastError() {
    const cudaError_t error = cudaPeekAtLastError();
    convict::control.pending_error = cudaSuccess;
    return error;
}
inline const char *cudaGetErrorString(cudaError_t error) { return error && convict::control.reason ? convict::control.reason : error ? "an error" : "no error"; }
inline const char *cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamCreate(cudaStream_t *stream) { return *stream = nullptr, cudaSuccess; }
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }

template <typename T> cudaError_t cudaMalloc(T **pointer, size_t size) {
    void *memory = nullptr;
    if (posix_memalign(&memory, 256, size)) return convict::refuse(cudaErrorMemoryAllocation, "out of memory");
    // Poison would make a large block resident.
    *pointer = (T *)memset(memory, convict::POISON, size < 1 << 26 ? size : 0);
    return cudaSuccess;
}
template <typename T> cudaError_t cudaMallocAsync(T **pointer, size_t size, cudaStream_t) { return cudaMalloc(pointer, size); }
inline cudaError_t cudaFree(void *memory) { return free(memory), cudaSuccess; }
inline cudaError_t cudaFreeAsync(void *memory, cudaStream_t) { return cudaFree(memory); }
inline cudaError_t cudaMemset(void *to, int byte, size_t size) { return memset(to, byte, size), cudaSuccess; }
inline cudaError_t cudaMemsetAsync(void *to, int byte, size_t size, cudaStream_t = nullptr) { return cudaMemset(to, byte, size); }
inline cudaError_t cudaMemcpy(void *to, const void *from, size_t size, cudaMemcpyKind) { return memcpy(to, from, size), cudaSuccess; }
inline cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, cudaMemcpyKind kind, cudaStream_t = nullptr) {
    return cudaMemcpy(to, from, size, kind);
}
template <typename T>
cudaError_t cudaMemcpyToSymbol(T &symbol, const void *from, size_t size, size_t offset = 0, cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
    if (offset + size > sizeof symbol) return convict::refuse(cudaErrorInvalidValue, "a copy is larger than its symbol");
    return cudaMemcpy((char *)&symbol + offset, from, size, kind);
}

// The limit is raised for every kernel of the file, up to an H100's.
template <typename Kernel> cudaError_t cudaFuncSetAttribute(Kernel *, cudaFuncAttribute, int bytes) {
    if ((size_t)bytes > convict::MOST_DYNAMIC_SHARED) return convict::refuse(cudaErrorInvalidValue, "no GPU has that much shared memory");
    if ((size_t)bytes > convict::SHARED_LIMIT) convict::dynamic_shared_limit = convict::MOST_DYNAMIC_SHARED;
    return cudaSuccess;
}

template <typename... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 size, void **arguments, size_t shared = 0, cudaStream_t = nullptr) {
    return std::apply(convict::launch(kernel, grid, size, shared), std::tuple<Parameters...>{*(Parameters *)*arguments++...});
}
