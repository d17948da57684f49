// Conv as a GEMM in tiles of shared memory.
#include "convict.h"

constexpr int TILE = 8;

__device__ int64_t product(const int64_t *extents) { return extents[0] * extents[1] * extents[2]; }

__device__ float gather(const convict_problem &p, const float *x, int64_t pixel, int64_t term) {
    int64_t offset = term / product(p.kernel) * product(p.input), step = 1;
    for (int axis = 2; axis >= 0; axis--) {
        int64_t at = pixel % p.output[axis] * p.stride[axis] - p.pad_begin[axis] + term % p.kernel[axis] * p.dilation[axis];
        if (at < 0 || at >= p.input[axis]) return 0;
        offset += at * step, step *= p.input[axis], pixel /= p.output[axis], term /= p.kernel[axis];
    }
    return x[offset];
}

__global__ void conv(convict_problem p, const float *x, const float *w, const float *bias, float *y) {
    __shared__ float inputs[TILE][TILE], weights[TILE][TILE];
    const int64_t pixels = product(p.output), terms = p.channels * product(p.kernel);
    const int64_t pixel = (int64_t)blockIdx.x * TILE + threadIdx.x, filter = blockIdx.y * TILE + threadIdx.y;
    x += blockIdx.z * p.channels * product(p.input);
    float sum = 0;
    for (int64_t first = 0; first < terms; first += TILE) {
        const int64_t row = first + threadIdx.y, column = first + threadIdx.x;
        inputs[threadIdx.y][threadIdx.x] = pixel < pixels && row < terms ? gather(p, x, pixel, row) : 0;
        weights[threadIdx.y][threadIdx.x] = filter < p.filters && column < terms ? w[filter * terms + column] : 0;
        __syncthreads();  // filled
        for (int k = 0; k < TILE; k++) sum += weights[threadIdx.y][k] * inputs[k][threadIdx.x];
        __syncthreads();  // used
    }
    if (pixel < pixels && filter < p.filters) y[(blockIdx.z * p.filters + filter) * pixels + pixel] = sum + (bias ? bias[filter] : 0);
}

int convict_accepts(const convict_problem *p) { return p->op == CONVICT_CONV && p->dtype == CONVICT_FLOAT32 && p->groups == 1; }

int convict_run(const convict_problem *p) {
    const dim3 grid((p->output[0] * p->output[1] * p->output[2] + TILE - 1) / TILE, (p->filters + TILE - 1) / TILE, p->batch);
    conv<<<grid, dim3(TILE, TILE)>>>(*p, (const float *)p->x, (const float *)p->weights, (const float *)p->bias, (float *)p->y);
    return 0;
}
