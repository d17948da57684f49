// Conv as im2col and GEMM. The matrix `columns` is laid out as [image][pixel][tap][channel].

// The input element of channel 0 that one (image, pixel, tap) entry of `columns` holds, or -1 on padding.
__device__ inline i64 column_source(const Geometry &g, i64 entry) {
    i64 row = entry / product(g.kernel), pixels = product(g.out);
    i64 offset = tap_offset(g, window_start(g, row % pixels), unravel(entry % product(g.kernel), g.kernel));
    return offset < 0 ? -1 : row / pixels * g.channels * product(g.in) + offset;
}

// One thread for each element of `columns`.
template <typename T> __device__ void im2col_scalar(const Arguments &a) {
    i64 element = thread_index(a);
    if (element >= a.threads) return;
    i64 entry = element / a.g.channels, channel = element % a.g.channels;
    i64 source = column_source(a.g, entry);
    ((T *)a.columns)[element] = source < 0 ? T{} : ((const T *)a.x)[source + channel * product(a.g.in)];
}

// One thread and one vector store for every four channels. The channel count must be a multiple of 4.
template <typename T> __device__ void im2col_vector(const Arguments &a) {
    if (thread_index(a) >= a.threads) return;
    i64 first = thread_index(a) * 4;
    i64 source = column_source(a.g, first / a.g.channels);
    Four<T> four;
    for (int lane = 0; lane < 4; lane++) {
        i64 channel = first % a.g.channels + lane;
        four.lane[lane] = source < 0 ? T{} : ((const T *)a.x)[source + channel * product(a.g.in)];
    }
    i64 destination = first;
    *(Four<T> *)((T *)a.columns + destination) = four;
}

// One thread for each output: a row of `columns` times a filter.
template <typename T> __device__ void gemm(const Arguments &a) {
    const Geometry &g = a.g;
    i64 output = thread_index(a);
    if (output >= a.threads) return;
    i64 pixels = product(g.out), taps = product(g.kernel), depth = g.channels / g.groups;
    i64 filter = output / pixels % g.filters, image = output / pixels / g.filters;
    i64 first_channel = filter / (g.filters / g.groups) * depth;
    const T *row = (const T *)a.columns + (image * pixels + output % pixels) * taps * g.channels + first_channel;
    const T *weights = (const T *)a.weights + filter * depth * taps;

    typename Wide<T>::type sum = a.bias ? widen(((const T *)a.bias)[filter]) : 0;
    for (i64 tap = 0; tap < taps; tap++) {
        for (i64 channel = 0; channel < depth; channel++) {
            sum += widen(row[tap * g.channels + channel]) * widen(weights[channel * taps + tap]);
        }
    }
    ((T *)a.y)[output] = narrow<T>(sum);
}

FLOAT_KERNELS(im2col_scalar)
FLOAT_KERNELS(im2col_vector)
FLOAT_KERNELS(gemm)
