/* The three gradients of a 1-D Conv of one group, with every tensor channels-last. */
#include <string.h>

#include "convict.h"

int convict_accepts(const convict_problem *p) { return 0; }
int convict_run(const convict_problem *p) { return 1; }

void convict_choose_layout(const convict_problem *p, convict_layout *layout) {
    layout->x.order = layout->weights.order = layout->y.order = CONVICT_CHANNELS_LAST;
}

int convict_accepts_backward(const convict_problem *p, const convict_gradients *g) {
    return p->op == CONVICT_CONV && p->dtype == CONVICT_FLOAT32 && p->rank == 1 && p->groups == 1;
}

int convict_run_backward(const convict_problem *p, const convict_gradients *g) {
    const int64_t width = p->input[2], taps = p->kernel[2], outputs = p->output[2], channels = p->channels;
    const float *x = p->x, *weights = p->weights;
    float *dx = g->dx, *dweights = g->dweights, *dbias = g->dbias;
    if (g->wants_x) memset(dx, 0, p->batch * width * channels * sizeof *dx);
    if (g->wants_weights) memset(dweights, 0, p->filters * taps * channels * sizeof *dweights);
    if (g->wants_bias) memset(dbias, 0, p->filters * sizeof *dbias);
    for (int64_t nth = 0; nth < p->batch * outputs * p->filters; nth++) {
        const int64_t m = nth % p->filters, o = nth / p->filters % outputs, n = nth / p->filters / outputs;
        const float dy = ((const float *)g->dy)[nth];
        if (g->wants_bias) dbias[m] += dy;
        for (int64_t term = 0; term < taps * channels; term++) {
            const int64_t at = o * p->stride[2] - p->pad_begin[2] + term / channels * p->dilation[2];
            const int64_t input = (n * width + at) * channels + term % channels, weight = m * taps * channels + term;
            if (at < 0 || at >= width) continue;
            if (g->wants_x) dx[input] += dy * weights[weight];
            if (g->wants_weights) dweights[weight] += dy * x[input];
        }
    }
    return 0;
}
