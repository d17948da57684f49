// A Conv through an im2col matrix, from channels that come last and are padded to a multiple of 4.
// With -DALONE it writes only the matrix. COUNT is the type in which it counts that one's elements.
#include "convict.h"

#ifndef COUNT
#define COUNT int64_t
#endif
enum { H = 1, W = 2, BLOCK = 256 };

__global__ void im2col(convict_problem p, int64_t padded, float *matrix, size_t count, int64_t terms) {
    const size_t at = (size_t)blockIdx.x * BLOCK + threadIdx.x;
    if (at >= count) return;
    const int64_t row = at / terms, channel = at % terms % p.channels, tap = at % terms / p.channels;
    const int64_t h = row / p.output[W] % p.output[H] * p.stride[H] - p.pad_begin[H] + tap / p.kernel[W] * p.dilation[H];
    const int64_t w = row % p.output[W] * p.stride[W] - p.pad_begin[W] + tap % p.kernel[W] * p.dilation[W];
    const int64_t pixel = (row / p.output[W] / p.output[H] * p.input[H] + h) * p.input[W] + w;
    matrix[at] = h >= 0 && h < p.input[H] && w >= 0 && w < p.input[W] ? ((const float *)p.x)[pixel * padded + channel] : 0;
}

// The weights have their channels last too. y has its filters in blocks of 2.
__global__ void multiply(convict_problem p, const float *matrix, int64_t rows, int64_t terms) {
    const int64_t at = (int64_t)blockIdx.x * BLOCK + threadIdx.x, row = at / p.filters, filter = at % p.filters, pixels = rows / p.batch;
    if (row >= rows) return;
    float sum = p.has_bias ? ((const float *)p.bias)[filter] : 0;
    for (int64_t term = 0; term < terms; term++) sum += matrix[row * terms + term] * ((const float *)p.weights)[filter * terms + term];
    ((float *)p.y)[((row / pixels * ((p.filters + 1) / 2) + filter / 2) * pixels + row % pixels) * 2 + filter % 2] = sum;
}

int convict_accepts(const convict_problem *p) { return p->op == CONVICT_CONV && p->dtype == CONVICT_FLOAT32 && p->rank <= 2 && p->groups == 1; }

void convict_choose_layout(const convict_problem *, convict_layout *layout) {
    *layout = {{CONVICT_CHANNELS_LAST, 4}, {CONVICT_CHANNELS_LAST, 1}, {CONVICT_CHANNEL_BLOCKS, 2}, CONVICT_NO_IM2COL};
#ifdef ALONE
    layout->y = {CONVICT_CHANNELS_LAST, 1}, layout->im2col = CONVICT_IM2COL_TAPS_CHANNELS;
#endif
}

int convict_run(const convict_problem *p) {
    const int64_t rows = p->batch * p->output[H] * p->output[W], terms = p->channels * p->kernel[H] * p->kernel[W];
    const size_t count = (COUNT)(rows * terms);
    float *matrix = (float *)p->y;
#ifndef ALONE
    if (cudaMalloc(&matrix, rows * terms * sizeof(float))) return cudaGetLastError();
#endif
    im2col<<<(count + BLOCK - 1) / BLOCK, BLOCK>>>(*p, convict_padded({0, 4}, p->channels), matrix, count, terms);
#ifndef ALONE
    if (!cudaPeekAtLastError()) multiply<<<(rows * p->filters + BLOCK - 1) / BLOCK, BLOCK>>>(*p, matrix, rows, terms);
    cudaFree(matrix);
#endif
    return cudaGetLastError();
}
