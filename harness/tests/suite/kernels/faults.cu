// GlobalAveragePool, written in several ways. -DWAY=n picks one, which has a fault unless FIXED is defined.
// The line of each fault ends in a comment with its number.
#include <cublas_v2.h>
#include <cuda_fp8.h>

#include "convict.h"

#ifdef FIXED
#define UNLESS_FIXED(faulty, ...) __VA_ARGS__
#else
#define UNLESS_FIXED(faulty, ...) faulty
#endif

struct Task {
    const float *x;
    float *y, *scratch;
    unsigned *tickets;
    int n;
};

// The share of one of so many `parts` in the mean of this block's plane.
__device__ float share(const Task &t, int part, int parts) {
    float sum = 0;
    for (int i = part; i < t.n; i += parts) sum += t.x[(size_t)blockIdx.x * t.n + i];
    return sum / t.n;
}

__global__ void tree(Task t) {
    __shared__ float sums[64];
    sums[threadIdx.x] = share(t, threadIdx.x, 64);
    __syncthreads();
    for (int step = 32; step > 0; step /= 2) {
        if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];  // 1 2
        if (step == 32) __syncthreads();
        else if (WAY == 1) UNLESS_FIXED(, __syncthreads());
        else if (threadIdx.x < 16) UNLESS_FIXED(if (threadIdx.x < 2) __syncwarp(3), __syncwarp(0xffff));
    }
    if (threadIdx.x == 0) t.y[blockIdx.x] = sums[0];
}

// The last block to finish adds up the others' shares.
__global__ void last_block(Task t) {
    t.scratch[blockIdx.x * 4 + blockIdx.y] = share(t, blockIdx.y, 4);
    UNLESS_FIXED(, __threadfence());
    if (atomicAdd(t.tickets + blockIdx.x, 1) < 3) return;
    float sum = 0;
    for (int part = 0; part < 4; part++) sum += t.scratch[blockIdx.x * 4 + part];  // 3
    t.y[blockIdx.x] = sum;
}

// Every thread stores the same count, which is no race. A float is added in a loop around atomicCAS, which is none either.
__global__ void cleared_late(Task t) {
    __shared__ int count;
    count = t.n;
    if (blockIdx.y == 0) UNLESS_FIXED(t.y[blockIdx.x] = 0, );  // 4
    unsigned *total = (unsigned *)t.y + blockIdx.x, seen = *total, expected;
    const float own = share(t, blockIdx.y * 2 + threadIdx.x, 4) * count / t.n;
    do expected = seen, seen = atomicCAS(total, expected, __float_as_uint(__uint_as_float(expected) + own));
    while (seen != expected);
}

// To copy an argument is no access of the kernel's.
struct Count {
    int value;
    Count(int value) : value(value) {}
    Count(const Count &other) : value(other.value) {}
};

__global__ void __launch_bounds__(64) bounded(Task t, Count parts) {  // 5
    if (threadIdx.x == 0) t.y[blockIdx.x] = share(t, 0, parts.value);
}

template <int COPY> __global__ void tiled(Task t) {
    extern __shared__ float tile[];
    tile[threadIdx.x] = share(t, threadIdx.x, blockDim.x);  // 7
    __syncthreads();
    float sum = 0;
    for (int i = 0; i < blockDim.x; i++) sum += tile[i];
    t.y[blockIdx.x] = sum;
}

__global__ void one_past(Task t) {
    __shared__ float sums[UNLESS_FIXED(3, 4)];
    sums[threadIdx.x] = share(t, threadIdx.x, 4);  // 8
    __syncthreads();
    if (threadIdx.x == 0) t.y[blockIdx.x] = sums[0] + sums[1] + sums[2] + sums[blockDim.x - 1];
}

// Lanes that nothing wrote may be read, as long as no output depends on them.
__global__ void masked(Task t) {
    const float stale = t.scratch[blockIdx.x];  // 9
    t.y[blockIdx.x] = UNLESS_FIXED(share(t, 0, 1) + stale * (t.n < 0), t.n < 0 ? stale : share(t, 0, 1));
}

__global__ void plain(Task t, const int *parts) {
    t.y[blockIdx.x] = share(t, 0, *parts);  // 11
}

__global__ void paired(Task t) {
    __shared__ __align__(8) half2 pairs[2];
    *(half2 *)((half *)pairs + UNLESS_FIXED(1, 2)) = __floats2half2_rn(0, 0);  // 12
    t.y[blockIdx.x] = share(t, 0, 1);
}

// Nothing calls this.
void elsewhere(cublasHandle_t handle, __nv_fp8_e4m3 *narrow) {
    void of_the_rest_of_the_project(float);
    cublasCreate(&handle), of_the_rest_of_the_project((float)*narrow);
    asm volatile("bar.sync 0;" ::: "memory");
}

int convict_accepts(const convict_problem *p) { return p->op == CONVICT_GLOBAL_AVERAGE_POOL && p->dtype == CONVICT_FLOAT32; }

int convict_run(const convict_problem *p) {
    const unsigned planes = p->batch * p->channels;
    Task t = {(const float *)p->x, (float *)p->y, nullptr, nullptr, (int)(p->input[0] * p->input[1] * p->input[2])};
    int *one = new int(1), *device_one;
    cudaMalloc(&t.scratch, planes * 16), cudaMalloc(&t.tickets, planes * 4), cudaMemset(t.tickets, 0, planes * 4);
    cudaMalloc(&device_one, 4), cudaMemcpy(device_one, one, 4, cudaMemcpyHostToDevice);
    if (WAY <= 2) tree<<<planes, 64>>>(t);
    if (WAY == 3) last_block<<<dim3(planes, 4), 1>>>(t);
    if (WAY == 4) UNLESS_FIXED(, cudaMemset(t.y, 0, planes * 4));
    if (WAY == 4) cleared_late<<<dim3(planes, 2), 2>>>(t);
    if (WAY == 5) bounded<<<planes, UNLESS_FIXED(96, 64)>>>(t, Count(1));
    if (WAY == 6) cudaFuncSetAttribute(tiled<UNLESS_FIXED(1, 0)>, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);
    if (WAY == 6) tiled<1><<<planes, 4, 16>>>(t), tiled<0><<<planes, 4, 60000>>>(t);  // 6
    if (WAY == 7) tiled<0><<<planes, 4, UNLESS_FIXED(4, 4 * sizeof(float))>>>(t);
    if (WAY == 8) one_past<<<planes, 4>>>(t);
    if (WAY == 9) masked<<<planes, 1>>>(t);
    if (WAY == 10) UNLESS_FIXED(t.y[0] = 0, cudaMemset(t.y, 0, 4));  // 10
    if (WAY == 10 || WAY == 11) plain<<<planes, 1>>>(t, WAY == 11 ? UNLESS_FIXED(one, device_one) : device_one);
    if (WAY == 12) paired<<<planes, 1>>>(t);
    delete one, cudaFree(device_one), cudaFree(t.scratch), cudaFree(t.tickets);
    return cudaGetLastError();
}
