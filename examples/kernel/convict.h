/* What convict asks of a kernel: `convict fuzz -b kernel@FILE`. Define the two functions at the end. */
#ifndef CONVICT_H
#define CONVICT_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions only add operators, types, and fields at the end of convict_problem. */
#define CONVICT_VERSION 1

typedef enum {
    CONVICT_MAX_POOL = 1,
    CONVICT_AVERAGE_POOL = 2,
    CONVICT_CONV = 3,
    CONVICT_CONV_TRANSPOSE = 4,
    CONVICT_LP_POOL = 5,
    /* In these three, the kernel is as large as the input. */
    CONVICT_GLOBAL_MAX_POOL = 6,
    CONVICT_GLOBAL_AVERAGE_POOL = 7,
    CONVICT_GLOBAL_LP_POOL = 8
} convict_op;

/* The numbers are ONNX's. */
typedef enum {
    CONVICT_FLOAT32 = 1,
    CONVICT_UINT8 = 2,
    CONVICT_INT8 = 3,
    CONVICT_FLOAT16 = 10,
    CONVICT_FLOAT64 = 11,
    CONVICT_BFLOAT16 = 16
} convict_dtype;

/* One valid ONNX node, with auto_pad and ceil_mode already worked into its pads and its output size.
 * No tensor is empty, and every window of a pool has at least one input element. */
typedef struct {
    convict_op op;
    convict_dtype dtype; /* of x, weights, bias and y */

    /* The node has 1, 2 or 3 spatial axes. Each array is depth, height, width, whatever the rank:
     * an axis that the node lacks comes first, and has a size of 1 and no pads. */
    int64_t rank;
    int64_t batch, channels;
    int64_t filters, groups; /* in a pool, both equal the channels */
    int64_t input[3], output[3], kernel[3], stride[3], dilation[3];
    /* Tap t of output o reads input o * stride - pad_begin + t * dilation.
     * In a ConvTranspose, tap t of input i adds to output i * stride - pad_begin + t * dilation. */
    int64_t pad_begin[3], pad_end[3];
    int64_t output_padding[3];

    int64_t ceil_mode;         /* if 1, the last window may reach past the end pad */
    int64_t count_include_pad; /* if 1, an average also divides by the taps on the pads, but not by those past them */
    int64_t p;                 /* of an Lp pool */
    int64_t has_bias, has_indices;
    int64_t column_major; /* if 1, an index has depth as its fastest spatial axis */

    /* Dense and row-major. They are null in convict_accepts, and device memory under device=cuda. */
    const void *x;       /* [batch][channels][input] */
    const void *weights; /* [filters][channels / groups][kernel]; ConvTranspose: [channels][filters / groups][kernel] */
    const void *bias;    /* [filters] */
    void *y;             /* [batch][filters][output] */
    int64_t *indices;    /* like y: the offset of each maximum from the start of x */
} convict_problem;

#pragma GCC visibility push(default)

/* Tells convict which version of this file the kernel was built with. */
__attribute__((weak)) int convict_version = CONVICT_VERSION;

/* Nonzero if the kernel takes this problem. convict generates those that it takes. */
int convict_accepts(const convict_problem *problem);

/* Writes all of y, and all of indices if has_indices. Returns 0, or else an error code, which is a finding. */
int convict_run(const convict_problem *problem);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
#endif
