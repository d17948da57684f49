/* What convict asks of a kernel: `convict fuzz -b kernel@FILE`. Define convict_accepts and convict_run. */
#ifndef CONVICT_H
#define CONVICT_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions only add operators, types, functions, and fields at the end of a struct. */
#define CONVICT_VERSION 2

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

    /* Dense and row-major, unless the kernel states another layout. They are null outside convict_run.
     * For a .cu file, and under device=cuda, they are device memory. */
    const void *x;       /* [batch][channels][input] */
    const void *weights; /* [filters][channels / groups][kernel]; ConvTranspose: [channels][filters / groups][kernel] */
    const void *bias;    /* [filters] */
    void *y;             /* [batch][filters][output] */
    int64_t *indices;    /* like y: the offset of each maximum from the start of x */
} convict_problem;

/* A backward pass. Its problem describes the forward pass, and has its operands. In that of a pool, y holds what
 * that pass gave, and in that of a max pool so do the indices. The kernel only reads those. */
typedef struct {
    int64_t wants_x, wants_weights, wants_bias;
    /* Each lies like its tensor. Those that are not wanted are null, and so are all outside convict_run_backward. */
    const void *dy;
    void *dx, *dweights, *dbias;
} convict_gradients;

/* Where the second axis of a tensor lies: the channels, or the filters of y. */
typedef enum {
    CONVICT_CHANNELS_FIRST = 0, /* [batch][channels][pixels] */
    CONVICT_CHANNELS_LAST = 1,  /* [batch][pixels][channels] */
    CONVICT_CHANNEL_BLOCKS = 2  /* [batch][channels / multiple][pixels][multiple], such as NC4HW4 */
} convict_order;

typedef struct {
    int64_t order;    /* a convict_order */
    int64_t multiple; /* the channels are padded to a multiple of this. Inputs have zeros there, and outputs anything. */
} convict_axis;

/* For a Conv of one group: the kernel writes only the im2col matrix to y, with zeros for the taps on the pads.
 * convict multiplies that by the weights. */
typedef enum {
    CONVICT_NO_IM2COL = 0,
    CONVICT_IM2COL_CHANNELS_TAPS = 1, /* a column for each channel and tap, with the taps side by side */
    CONVICT_IM2COL_TAPS_CHANNELS = 2  /* the same with the channels side by side */
} convict_im2col;

/* It starts as all zeros, which is the layout of ONNX. */
typedef struct {
    convict_axis x, weights;
    /* The indices lie like y, and still count as in ONNX's layout. The channels of an im2col matrix are its columns. */
    convict_axis y;
    int64_t im2col; /* a convict_im2col */
} convict_layout;

/* The channels of a tensor, with their padding. */
static inline int64_t convict_padded(convict_axis axis, int64_t channels) {
    return axis.multiple > 1 ? (channels + axis.multiple - 1) / axis.multiple * axis.multiple : channels;
}

#pragma GCC visibility push(default)

/* Optional: changes the layout that convict_run gets for this problem. */
void convict_choose_layout(const convict_problem *problem, convict_layout *layout);

/* Tells convict which version of this file the kernel was built with. */
__attribute__((weak)) int convict_version = CONVICT_VERSION;

/* Nonzero if the kernel takes this problem. convict generates those that it takes. */
int convict_accepts(const convict_problem *problem);

/* Writes all of y, and all of indices if has_indices. Returns 0, or else an error code, which is a finding. */
int convict_run(const convict_problem *problem);

/* Optional, but both or neither. The second writes all of each gradient that is wanted: none starts as zeros. */
int convict_accepts_backward(const convict_problem *problem, const convict_gradients *gradients);
int convict_run_backward(const convict_problem *problem, const convict_gradients *gradients);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
#endif
