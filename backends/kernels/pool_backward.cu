// The backward passes of MaxPool and AveragePool: one thread for each output, which hands its gradient to its window.
// Windows overlap, so the threads add atomically. They add in the wide type, in `columns`, which is narrowed at the end.

template <typename T> __device__ inline typename Wide<T>::type *sums(const Arguments &a) { return (typename Wide<T>::type *)a.columns; }

// One thread for each input element, here and in the next.
template <typename T> __device__ void clear_sums(const Arguments &a) {
    if (thread_index(a) < a.threads) sums<T>(a)[thread_index(a)] = 0;
}

template <typename T> __device__ void narrow_sums(const Arguments &a) {
    if (thread_index(a) < a.threads) ((T *)a.y)[thread_index(a)] = narrow<T>(sums<T>(a)[thread_index(a)]);
}

template <typename T> __device__ void max_pool_backward(const Arguments &a) {
    const Geometry &g = a.g;
    i64 nth = thread_index(a);
    if (nth >= a.threads) return;
    i64 base = nth / product(g.out) * product(g.in);
    Point corner = window_start(g, nth % product(g.out));
    typename Wide<T>::type gradient = widen(((const T *)a.weights)[nth]), most = 0;

    i64 winner = -1;
    FOR_EACH_TAP(step, g) {
        i64 at = tap_offset(g, corner, step);
        if (at < 0) continue;
        typename Wide<T>::type own = widen(((const T *)a.x)[base + at]);
        if (winner < 0 || own > most || (own != own && most == most)) most = own, winner = at;
    }
    if (winner >= 0) atomicAdd(sums<T>(a) + base + winner, gradient);
}

template <typename T> __device__ void average_pool_backward(const Arguments &a) {
    const Geometry &g = a.g;
    i64 nth = thread_index(a);
    if (nth >= a.threads) return;
    typename Wide<T>::type *plane = sums<T>(a) + nth / product(g.out) * product(g.in);
    Point corner = window_start(g, nth % product(g.out));

    i64 counted = 0;
    FOR_EACH_TAP(step, g) counted += g.count_include_pad ? !overhangs(g, corner, step) : tap_offset(g, corner, step) >= 0;
    FOR_EACH_TAP(step, g) {
        i64 at = tap_offset(g, corner, step);
        if (at >= 0) atomicAdd(plane + at, widen(((const T *)a.weights)[nth]) / counted);
    }
}

FLOAT_KERNELS(clear_sums)
FLOAT_KERNELS(narrow_sums)
FLOAT_KERNELS(max_pool_backward)
FLOAT_KERNELS(average_pool_backward)
