// GlobalAveragePool in two launches, with a launch macro, dynamic shared memory, shuffles, atomics and the 16-bit types.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <iostream>

#include "convict.h"

#define LAUNCH(kernel, grid, threads, ...) kernel<<<grid, threads, (threads) / 32 * sizeof(float), 0>>>(__VA_ARGS__)
#ifndef THREADS
#define THREADS 96
#endif

namespace pooling {

template <typename T> __global__ void __launch_bounds__(THREADS) add(const T *__restrict__ x, float *sums, int64_t size, const int *unused) {
    extern __shared__ float of_warps[];
    static __shared__ int arrived;
    if (threadIdx.x == 0) arrived = 0;
    __syncthreads();  // cleared
    float sum = 0;
    for (int64_t at = blockIdx.y * blockDim.x + threadIdx.x; at < size; at += gridDim.y * blockDim.x) sum += (float)__ldg(&x[blockIdx.x * size + at]);
    for (int by = warpSize / 2; by > 1; by /= 2) sum += __shfl_down_sync(~0u, sum, by);
    sum += __shfl_xor_sync(~0u, sum, 1);
    const unsigned voters = __ballot_sync(~0u, threadIdx.x % 2);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = sum, atomicAdd(&arrived, __popc(voters) / 16);
    __syncthreads();
    if (threadIdx.x < arrived) atomicAdd(&sums[blockIdx.x], of_warps[threadIdx.x]);
}

template <typename T> __global__ void divide(const float *sums, T *y, int64_t size) {
    if (threadIdx.x == 0) y[blockIdx.x] = sums[blockIdx.x] / size;
}

}  // namespace pooling

template <typename T> int run(const convict_problem &p) {
    const int64_t planes = p.batch * p.channels, size = p.input[0] * p.input[1] * p.input[2];
    float *sums;
    cudaMalloc(&sums, planes * sizeof *sums);
    cudaMemset(sums, 0, planes * sizeof *sums);
    LAUNCH(pooling::add, dim3(planes, 2), THREADS, (const T *)p.x, sums, size, NULL);
    LAUNCH(pooling::divide<T>, planes, 32, sums, (T *)p.y, size);
    return cudaFree(sums);
}

int convict_accepts(const convict_problem *p) { return p->op == CONVICT_GLOBAL_AVERAGE_POOL && p->dtype != CONVICT_FLOAT64; }

int convict_run(const convict_problem *p) {
    return p->dtype == CONVICT_FLOAT32 ? run<float>(*p) : p->dtype == CONVICT_FLOAT16 ? run<half>(*p) : run<nv_bfloat16>(*p);
}
