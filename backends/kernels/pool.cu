// MaxPool and AveragePool: one thread for each output.

template <typename T> __device__ void max_pool(const Arguments &a) {
    const Geometry &g = a.g;
    i64 output = thread_index(a);
    if (output >= a.threads) return;
    i64 plane = output / product(g.out) * product(g.in);
    Point start = window_start(g, output % product(g.out));

    typename Wide<T>::type best = 0;
    i64 best_offset = -1;
    FOR_EACH_TAP(tap, g) {
        i64 offset = tap_offset(g, start, tap);
        if (offset < 0) continue;
        typename Wide<T>::type value = widen(((const T *)a.x)[plane + offset]);
        if (best_offset < 0 || value > best || (value != value && best == best)) {
            best = value;
            best_offset = offset;
        }
    }
    ((T *)a.y)[output] = narrow<T>(best);

    if (!a.indices) return;
    if (g.column_major && best_offset >= 0) {
        Point p = unravel(best_offset, g.in);
        best_offset = (p.at[2] * g.in[1] + p.at[1]) * g.in[0] + p.at[0];
    }
    ((i64 *)a.indices)[output] = best_offset < 0 ? -1 : plane + best_offset;
}

template <typename T> __device__ void average_pool(const Arguments &a) {
    const Geometry &g = a.g;
    i64 output = thread_index(a);
    if (output >= a.threads) return;
    const T *x = (const T *)a.x + output / product(g.out) * product(g.in);
    Point origin = window_start(g, output % product(g.out));

    typename Wide<T>::type sum = 0;
    i64 divisor = 0;
    FOR_EACH_TAP(tap, g) {
        i64 offset = tap_offset(g, origin, tap);
        if (offset >= 0) sum += widen(x[offset]);
        if (offset >= 0 || (g.count_include_pad && !overhangs(g, origin, tap))) divisor++;
    }
    ((T *)a.y)[output] = narrow<T>(sum / divisor);
}

FLOAT_KERNELS(max_pool)
KERNEL(max_pool, uint8, unsigned char)
KERNEL(max_pool, int8, signed char)
FLOAT_KERNELS(average_pool)
