// Conv as a GEMM whose im2col matrix is never stored. A block computes a tile of filters by pixels. It goes through the
// terms of the sums CHUNK at a time: its threads gather one chunk into shared memory while they multiply the one before.
//
// launch.rs mirrors CHUNK, the size of the wider Term, and the two tiles at the end.
#define CHUNK 16

// Where one term of every sum reads the input, from the start of its window: in memory, and along each axis.
// `U` is unsigned, and wide enough for a group of one image. So a start plus a term is right, although either may wrap.
template <typename U> struct alignas(16) Term { U offset, along[3]; };

// The terms of a sum, and enough more to fill the last chunk and the one that the GEMM reads ahead.
__device__ inline i64 listed_terms(const Geometry &g) {
    return ((g.channels / g.groups * product(g.kernel) + CHUNK - 1) / CHUNK + 1) * CHUNK;
}

// Fills `columns` so that the GEMM's loop divides nothing and reads whole vectors: first with the Terms, and then with
// the weights as [group][filter tile][term][filter]. What only fills them up lies outside the input, and weighs 0.
template <typename T, typename U, int FILTERS> __device__ void pack(const Arguments &a) {
    const Geometry &g = a.g;
    if (thread_index(a) >= a.threads) return;
    const i64 taps = product(g.kernel), terms = g.channels / g.groups * taps, group_filters = g.filters / g.groups;
    const i64 nth = thread_index(a) % listed_terms(g), tile = thread_index(a) / listed_terms(g);
    const i64 tiles = (group_filters + FILTERS - 1) / FILTERS, first = tile % tiles * FILTERS;
    const T *weights = (const T *)a.weights + (tile / tiles * group_filters + first) * terms + nth;
    auto *packed = (typename Wide<T>::type *)((Term<U> *)a.columns + listed_terms(g)) + thread_index(a) * FILTERS;
    for (int f = 0; f < FILTERS; f++) packed[f] = nth < terms && first + f < group_filters ? widen(weights[f * terms]) : 0;
    if (tile > 0) return;

    Point tap = unravel(nth % taps, g.kernel);
    Term<U> term = {(U)(nth / taps)};
    for (int axis = 0; axis < 3; axis++) {
        term.along[axis] = tap.at[axis] * g.dilation[axis];
        term.offset = term.offset * g.in[axis] + term.along[axis];
    }
    if (nth >= terms) term.along[0] = (U)-1 / 2;
    ((Term<U> *)a.columns)[nth] = term;
}

template <typename U> __device__ inline bool is_on_input(const Geometry &g, const Point &start, const Term<U> &term) {
    bool inside = true;
    for (int axis = 0; axis < 3; axis++) inside &= (U)start.at[axis] + term.along[axis] < (U)g.in[axis];
    return inside;
}

// The outputs of one block, and how many of its filters and pixels exist.
struct Tile {
    i64 image, first_input, filter_tile, first_filter, first_pixel;
    int live_filters, live_pixels;
};

// Blocks are numbered [image][group][pixel tile][filter tile].
__device__ inline Tile tile_of_block(const Geometry &g, i64 block, int filters, int pixels) {
    const i64 group_filters = g.filters / g.groups, all_pixels = product(g.out);
    const i64 filter_tiles = (group_filters + filters - 1) / filters, pixel_tiles = (all_pixels + pixels - 1) / pixels;
    const i64 filter = block % filter_tiles * filters, pixel = block / filter_tiles % pixel_tiles * pixels;
    const i64 group = block / filter_tiles / pixel_tiles % g.groups, image = block / filter_tiles / pixel_tiles / g.groups;
    const i64 first_input = (image * g.channels + group * (g.channels / g.groups)) * product(g.in);
    return {image, first_input, group * filter_tiles + block % filter_tiles, group * group_filters + filter, pixel,
            (int)(group_filters - filter < filters ? group_filters - filter : filters),
            (int)(all_pixels - pixel < pixels ? all_pixels - pixel : pixels)};
}

// A block has ROWS by COLUMNS threads. Each owns QUADS by QUADS squares of 4 filters by 4 pixels. They are spread over
// the tile, so that a warp reads neighbouring vectors of shared memory.
template <typename T, typename U, int ROWS, int COLUMNS, int QUADS> __device__ void implicit_gemm(const Arguments &a) {
    typedef typename Wide<T>::type W;
    constexpr int THREADS = ROWS * COLUMNS, OWN = 4 * QUADS, FILTERS = ROWS * OWN, PIXELS = COLUMNS * OWN;
    constexpr int INPUTS_EACH = CHUNK * PIXELS / THREADS, VECTORS_EACH = CHUNK * FILTERS / 4 / THREADS;
    __shared__ Four<W> inputs[2][CHUNK][PIXELS / 4], weights[2][CHUNK * FILTERS / 4];

    const Geometry &g = a.g;
    const int thread = threadIdx.x;
    // Kept in registers, this would push sums out of them.
    __shared__ Tile tile;
    if (thread == 0) tile = tile_of_block(g, thread_index(a) / THREADS, FILTERS, PIXELS);
    __syncthreads();

// A thread gathers several terms of one pixel, and copies some vectors of weights.
    const int input_pixel = thread % PIXELS, input_term = thread / PIXELS * INPUTS_EACH;
    const Point start = window_start(g, tile.first_pixel + (input_pixel < tile.live_pixels ? input_pixel : 0));
        const U window = (start.at[0] * g.in[1] + start.at[1]) * g.in[2] + start.at[2];
    const Term<U> *terms = (const Term<U> *)a.columns + input_term;
    const Four<W> *packed = (const Four<W> *)((const Term<U> *)a.columns + listed_terms(g));
    packed += tile.filter_tile * listed_terms(g) * FILTERS / 4 + thread;

    T next_inputs[INPUTS_EACH];
    Four<W> next_weights[VECTORS_EACH];
    auto gather = [&] {
#pragma unroll
        for (int i = 0; i < INPUTS_EACH; i++) {
            const Term<U> term = terms[i];
            next_inputs[i] = is_on_input(g, start, term) ? ((const T *)a.x + tile.first_input)[window + term.offset] : T{};
        }
#pragma unroll
        for (int i = 0; i < VECTORS_EACH; i++) next_weights[i] = packed[i * THREADS];
        terms += CHUNK, packed += VECTORS_EACH * THREADS;
    };
    auto share = [&](int side) {
#pragma unroll
        for (int i = 0; i < INPUTS_EACH; i++) ((W *)inputs[side][input_term + i])[input_pixel] = widen(next_inputs[i]);
#pragma unroll
        for (int i = 0; i < VECTORS_EACH; i++) weights[side][i * THREADS + thread] = next_weights[i];
    };

    const int row = thread / COLUMNS, column = thread % COLUMNS;
    W sums[OWN][OWN] = {};
    gather();
    for (int chunks = listed_terms(g) / CHUNK - 1; chunks > 0; chunks--) {
        const int side = chunks % 2;
        share(side);
        __syncthreads();
        gather();
#pragma unroll
        for (int term = 0; term < CHUNK; term++) {
            Four<W> own_inputs[QUADS], own_weights[QUADS];
#pragma unroll
            for (int quad = 0; quad < QUADS; quad++) {
                own_inputs[quad] = inputs[side][term][quad * COLUMNS + column];
                own_weights[quad] = weights[side][term * FILTERS / 4 + quad * ROWS + row];
            }
#pragma unroll
            for (int f = 0; f < OWN; f++) {
                W weight = own_weights[f / 4].lane[f % 4];
#pragma unroll
                for (int p = 0; p < OWN; p++) sums[f][p] += own_inputs[p / 4].lane[p % 4] * weight;
            }
        }
    }

    const auto [image, first_input, filter_tile, first_filter, first_pixel, live_filters, live_pixels] = tile;
#pragma unroll
    for (int f = 0; f < OWN; f++) {
        const int filter = (f / 4 * ROWS + row) * 4 + f % 4;
        if (filter >= live_filters) continue;
        const W bias = a.bias ? widen(((const T *)a.bias)[first_filter + filter]) : 0;
        T *y = (T *)a.y + (image * g.filters + first_filter + filter) * product(g.out) + first_pixel;
#pragma unroll
        for (int p = 0; p < OWN; p++) {
            const int pixel = (p / 4 * COLUMNS + column) * 4 + p % 4;
            if (pixel < live_pixels) y[pixel] = narrow<T>(sums[f][p] + bias);
        }
    }
}

// 16 filters by 16 pixels, for few filters.
template <typename T> __device__ void pack_small(const Arguments &a) { pack<T, unsigned long long, 16>(a); }
template <typename T> __device__ void implicit_gemm_small(const Arguments &a) { implicit_gemm<T, unsigned long long, 4, 4, 1>(a); }

// 128 by 128. Two such blocks fit a multiprocessor, which leaves no registers for float64, or for offsets of 64 bits.
template <typename T> __device__ void pack_large(const Arguments &a) { pack<T, unsigned, 128>(a); }
#define LARGE_TILE(suffix, T) \
    extern "C" __global__ void __launch_bounds__(256, 2) implicit_gemm_##suffix(Arguments a) { implicit_gemm<T, unsigned, 16, 16, 2>(a); }

FLOAT_KERNELS(pack_small)
FLOAT_KERNELS(implicit_gemm_small)
FLOAT_KERNELS(pack_large)
LARGE_TILE(float32, float) LARGE_TILE(float16, Half) LARGE_TILE(bfloat16, BFloat)
