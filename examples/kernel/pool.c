/* MaxPool and AveragePool for float32, with one or two spatial axes. Test it with `convict fuzz -b kernel@FILE`. */
#include <math.h>

#include "convict.h"

enum { H = 1, W = 2 };

int convict_accepts(const convict_problem *p) {
    int is_pool = p->op == CONVICT_MAX_POOL || p->op == CONVICT_AVERAGE_POOL;
    return is_pool && p->dtype == CONVICT_FLOAT32 && p->rank <= 2;
}

static void pool_window(const convict_problem *p, int64_t plane, int64_t row, int64_t column) {
    const int64_t height = p->input[H], width = p->input[W];
    const int64_t top = row * p->stride[H] - p->pad_begin[H], left = column * p->stride[W] - p->pad_begin[W];
    const float *x = (const float *)p->x + plane * height * width;
    float sum = 0, best = 0;
    int64_t count = 0, best_index = -1;
    for (int64_t i = 0; i < p->kernel[H]; i++) {
        for (int64_t j = 0; j < p->kernel[W]; j++) {
            const int64_t h = top + i * p->dilation[H], w = left + j * p->dilation[W];
            if (h < 0 || h >= height || w < 0 || w >= width) {
                count += p->count_include_pad && h < height + p->pad_end[H] && w < width + p->pad_end[W];
                continue;
            }
            const float value = x[h * width + w];
            sum += value;
            count++;
            if (best_index < 0 || value > best || (isnan(value) && !isnan(best))) {
                best = value;
                best_index = p->column_major ? w * height + h : h * width + w;
            }
        }
    }
    const int64_t output = (plane * p->output[H] + row) * p->output[W] + column;
    ((float *)p->y)[output] = p->op == CONVICT_MAX_POOL ? best : sum / (float)count;
    if (p->has_indices) p->indices[output] = plane * height * width + best_index;
}

int convict_run(const convict_problem *p) {
    for (int64_t plane = 0; plane < p->batch * p->channels; plane++) {
        for (int64_t row = 0; row < p->output[H]; row++) {
            for (int64_t column = 0; column < p->output[W]; column++) pool_window(p, plane, row, column);
        }
    }
    return 0;
}
