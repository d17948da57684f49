// Conv as a GEMM whose im2col matrix is never stored. Each thread keeps a tile of outputs in registers.
//
// Threads are numbered [image][group][pixel tile][filter tile][lane]. The lanes of a warp take neighbouring pixels,
// so their input loads coalesce and their weight loads are one broadcast. launch.rs mirrors these three numbers.
#define LANES 32
#define TILE_PIXELS 4
#define TILE_FILTERS 8

template <typename T> __device__ void implicit_gemm(const Arguments &a) {
    typedef typename Wide<T>::type W;
    const Geometry &g = a.g;
    if (thread_index() >= a.threads) return;
    i64 pixels = product(g.out), plane = product(g.in), taps = product(g.kernel);
    i64 depth = g.channels / g.groups, group_filters = g.filters / g.groups;
    i64 filter_tiles = (group_filters + TILE_FILTERS - 1) / TILE_FILTERS;
    i64 pixel_tiles = (pixels + LANES * TILE_PIXELS - 1) / (LANES * TILE_PIXELS);

    i64 warp = thread_index() / LANES;
    i64 tile_filter = warp % filter_tiles * TILE_FILTERS;
    i64 first_pixel = warp / filter_tiles % pixel_tiles * LANES * TILE_PIXELS + thread_index() % LANES;
    i64 group = warp / filter_tiles / pixel_tiles % g.groups, image = warp / filter_tiles / pixel_tiles / g.groups;
    if (first_pixel >= pixels) return;
    i64 first_filter = group * group_filters + tile_filter;
    i64 live_filters = group_filters - tile_filter < TILE_FILTERS ? group_filters - tile_filter : TILE_FILTERS;
    const T *x = (const T *)a.x + (image * g.channels + group * depth) * plane;

    // Pixels and filters past the end repeat the first, so that the inner loop has no branch, and are not stored.
    Point starts[TILE_PIXELS];
    const T *filters[TILE_FILTERS];
#pragma unroll
    for (int p = 0; p < TILE_PIXELS; p++) {
        starts[p] = window_start(g, first_pixel + p * LANES < pixels ? first_pixel + p * LANES : first_pixel);
    }
#pragma unroll
    for (int f = 0; f < TILE_FILTERS; f++) {
        filters[f] = (const T *)a.weights + (first_filter + (f < live_filters ? f : 0)) * depth * taps;
    }

    W sums[TILE_FILTERS][TILE_PIXELS] = {};
    i64 nth_tap = 0;
    FOR_EACH_TAP(tap, g) {
        i64 offsets[TILE_PIXELS];
#pragma unroll
        for (int p = 0; p < TILE_PIXELS; p++) offsets[p] = tap_offset(g, starts[p], tap);
        for (i64 c = 0; c < depth; c++) {
            W inputs[TILE_PIXELS];
#pragma unroll
            for (int p = 0; p < TILE_PIXELS; p++) inputs[p] = offsets[p] < 0 ? 0 : widen(x[c * plane + offsets[p]]);
#pragma unroll
            for (int f = 0; f < TILE_FILTERS; f++) {
                W weight = widen(filters[f][c * taps + nth_tap]);
#pragma unroll
                for (int p = 0; p < TILE_PIXELS; p++) sums[f][p] += inputs[p] * weight;
            }
        }
        nth_tap++;
    }

#pragma unroll
    for (int f = 0; f < TILE_FILTERS; f++) {
        if (f >= live_filters) break;
        W bias = a.bias ? widen(((const T *)a.bias)[first_filter + f]) : 0;
        T *y = (T *)a.y + (image * g.filters + first_filter + f) * pixels;
#pragma unroll
        for (int p = 0; p < TILE_PIXELS; p++) {
            i64 pixel = first_pixel + p * LANES;
            if (pixel < pixels) y[pixel] = narrow<T>(sums[f][p] + bias);
        }
    }
}

FLOAT_KERNELS(implicit_gemm)
