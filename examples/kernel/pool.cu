// MaxPool and AveragePool for float32 and float16, with one or two spatial axes. Each thread computes one output.
// Test it with `convict fuzz -b kernel@FILE`, which needs no GPU.
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "convict.h"

enum { H = 1, W = 2, BLOCK = 256 };

template <typename T> __global__ void max_pool(convict_problem p, const T *x, T *y, int64_t outputs) {
    const int64_t output = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (output >= outputs) return;
    const int64_t height = p.input[H], width = p.input[W];
    const int64_t offset = output / (p.output[H] * p.output[W]) * height * width;
    int64_t h_start = output / p.output[W] % p.output[H] * p.stride[H] - p.pad_begin[H];
    int64_t w_start = output % p.output[W] * p.stride[W] - p.pad_begin[W];
    const int64_t h_end = min(h_start + (p.kernel[H] - 1) * p.dilation[H] + 1, height);
    const int64_t w_end = min(w_start + (p.kernel[W] - 1) * p.dilation[W] + 1, width);
    // Step over the taps in the begin pad.
    while (h_start < 0) h_start += p.dilation[H];
    while (w_start < 0) w_start += p.dilation[W];

    float best = 0;
    int64_t best_index = -1;
    for (int64_t h = h_start; h < h_end; h += p.dilation[H]) {
        for (int64_t w = w_start; w < w_end; w += p.dilation[W]) {
            const float value = x[offset + h * width + w];
            if (best_index < 0 || value > best || (isnan(value) && !isnan(best))) {
                best = value;
                best_index = p.column_major ? w * height + h : h * width + w;
            }
        }
    }
    y[output] = best;
    if (p.has_indices) p.indices[output] = offset + best_index;
}

template <typename T> __global__ void average_pool(convict_problem p, const T *x, T *y, int64_t outputs) {
    const int64_t output = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (output >= outputs) return;
    const int64_t height = p.input[H], width = p.input[W];
    const T *plane = x + output / (p.output[H] * p.output[W]) * height * width;
    const int64_t top = output / p.output[W] % p.output[H] * p.stride[H] - p.pad_begin[H];
    const int64_t left = output % p.output[W] * p.stride[W] - p.pad_begin[W];

    float sum = 0;
    int64_t count = 0;
    for (int64_t i = 0; i < p.kernel[H]; i++) {
        for (int64_t j = 0; j < p.kernel[W]; j++) {
            const int64_t h = top + i * p.dilation[H], w = left + j * p.dilation[W];
            const bool on_input = h >= 0 && h < height && w >= 0 && w < width;
            if (on_input) sum += (float)plane[h * width + w];
            count += on_input || (p.count_include_pad && h < height + p.pad_end[H] && w < width + p.pad_end[W]);
        }
    }
    y[output] = sum / (float)count;
}

template <typename T> static cudaError_t launch(const convict_problem &p) {
    const int64_t outputs = p.batch * p.channels * p.output[H] * p.output[W];
    const unsigned blocks = (unsigned)((outputs + BLOCK - 1) / BLOCK);
    if (p.op == CONVICT_MAX_POOL) {
        max_pool<T><<<blocks, BLOCK>>>(p, (const T *)p.x, (T *)p.y, outputs);
    } else {
        average_pool<T><<<blocks, BLOCK>>>(p, (const T *)p.x, (T *)p.y, outputs);
    }
    return cudaGetLastError();
}

int convict_accepts(const convict_problem *p) {
    const bool is_pool = p->op == CONVICT_MAX_POOL || p->op == CONVICT_AVERAGE_POOL;
    return is_pool && (p->dtype == CONVICT_FLOAT32 || p->dtype == CONVICT_FLOAT16) && p->rank <= 2;
}

int convict_run(const convict_problem *p) {
    return p->dtype == CONVICT_FLOAT32 ? launch<float>(*p) : launch<half>(*p);
}
