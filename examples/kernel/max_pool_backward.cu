// The backward pass of a max pool in float32, from the indices of its forward pass. Each thread hands on one gradient.
// Test it with `convict fuzz -b kernel@FILE`, which needs no GPU.
#include <cuda_runtime.h>

#include "convict.h"

enum { BLOCK = 256 };

__global__ void scatter(const float *dy, const int64_t *indices, float *dx, int64_t outputs) {
    const int64_t output = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    // Windows that overlap may have one maximum.
    if (output < outputs) atomicAdd(&dx[indices[output]], dy[output]);
}

static int64_t elements(const convict_problem *p, const int64_t *extents) {
    return p->batch * p->channels * extents[0] * extents[1] * extents[2];
}

int convict_accepts_backward(const convict_problem *p, const convict_gradients *) {
    return (p->op == CONVICT_MAX_POOL || p->op == CONVICT_GLOBAL_MAX_POOL) && p->dtype == CONVICT_FLOAT32;
}

int convict_run_backward(const convict_problem *p, const convict_gradients *g) {
    const int64_t outputs = elements(p, p->output);
    cudaMemset(g->dx, 0, elements(p, p->input) * sizeof(float));
    scatter<<<(unsigned)((outputs + BLOCK - 1) / BLOCK), BLOCK>>>((const float *)g->dy, p->indices, (float *)g->dx, outputs);
    return cudaGetLastError();
}

// It has no forward pass.
int convict_accepts(const convict_problem *) { return 0; }
int convict_run(const convict_problem *) { return 1; }
