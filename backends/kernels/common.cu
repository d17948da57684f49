// What every kernel shares. Each other .cu file is compiled after this one, by NVRTC for a GPU and by a C++
// compiler behind the host shim, so they include no header. Every index is 64 bits wide.

typedef long long i64;

// Mirrors `Geometry` in geometry.rs. Nodes with fewer than three spatial axes get leading axes of size 1.
struct Geometry {
    i64 batch, channels, filters, groups;
    i64 in[3], out[3], kernel[3], stride[3], dilation[3], pad_begin[3], pad_end[3];
    i64 count_include_pad, column_major;
};

// Mirrors `Arguments` in launch.rs. Pointers that a kernel does not use, or that the node lacks, are null.
// In the backward pass of a pool, `weights` is the gradient of the output, and `y` that of the input.
struct Arguments {
    Geometry g;
    // The threads that have work are those from `first` up to `threads`. The grid starts at the first.
    i64 first, threads;
    const void *x, *weights, *bias;
    void *columns, *y, *indices;
};

struct Half { unsigned short bits; };
struct BFloat { unsigned short bits; };

// The type that sums and comparisons are made in.
template <typename T> struct Wide { typedef float type; };
template <> struct Wide<double> { typedef double type; };

__device__ inline float widen(float value) { return value; }
__device__ inline double widen(double value) { return value; }
__device__ inline float widen(signed char value) { return value; }
__device__ inline float widen(unsigned char value) { return value; }
__device__ inline float widen(BFloat value) { return __uint_as_float((unsigned)value.bits << 16); }

__device__ inline float widen(Half value) {
    unsigned sign = (unsigned)(value.bits & 0x8000) << 16, rest = value.bits & 0x7fff;
    if (rest >= 0x7c00) return __uint_as_float(sign | 0x7f800000 | rest << 13);
    // Shifted into place, the exponent is 127 - 15 too small, for subnormals too.
    return __uint_as_float(sign | rest << 13) * 0x1p112f;
}

template <typename T> __device__ inline T narrow(typename Wide<T>::type value) { return (T)value; }

// Drops the low `count` bits, rounding to nearest even.
__device__ inline unsigned round_off(unsigned bits, int count) {
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

template <> __device__ inline BFloat narrow<BFloat>(float value) {
    return BFloat{(unsigned short)(value != value ? 0x7fc0 : round_off(__float_as_uint(value), 16))};
}

template <> __device__ inline Half narrow<Half>(float value) {
    unsigned bits = __float_as_uint(value), sign = bits >> 16 & 0x8000, rest = bits & 0x7fffffff;
    if (rest > 0x7f800000) return Half{0x7e00};
    if (rest >= 0x47800000) return Half{(unsigned short)(sign | 0x7c00)};
    // Added to 0.5, a value below 2^-14 is rounded to a multiple of 2^-24 by the hardware.
    if (rest < 0x38800000) return Half{(unsigned short)(sign | (__float_as_uint(__uint_as_float(rest) + 0.5f) & 0x7ff))};
    return Half{(unsigned short)(sign | round_off(rest - (112u << 23), 13))};
}

template <typename T> struct alignas(sizeof(T) * 4 > 16 ? 16 : sizeof(T) * 4) Four { T lane[4]; };

__device__ inline i64 thread_index(const Arguments &a) { return a.first + (i64)blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline i64 product(const i64 *extents) { return extents[0] * extents[1] * extents[2]; }

struct Point { i64 at[3]; };

__device__ inline Point unravel(i64 offset, const i64 *extents) {
    return Point{{offset / (extents[1] * extents[2]), offset / extents[2] % extents[1], offset % extents[2]}};
}

// The input coordinates of the first tap of the window of output `pixel`: negative in the begin pad.
__device__ inline Point window_start(const Geometry &g, i64 pixel) {
    Point start = unravel(pixel, g.out);
    for (int axis = 0; axis < 3; axis++) start.at[axis] = start.at[axis] * g.stride[axis] - g.pad_begin[axis];
    return start;
}

// The offset within a plane that `tap` of a window reads, or -1 outside the input.
__device__ inline i64 tap_offset(const Geometry &g, const Point &start, const Point &tap) {
    i64 offset = 0;
    for (int axis = 0; axis < 3; axis++) {
        i64 at = start.at[axis] + tap.at[axis] * g.dilation[axis];
        if (at < 0 || at >= g.in[axis]) return -1;
        offset = offset * g.in[axis] + at;
    }
    return offset;
}

// Whether `tap` lies past the end pad, where only ceil_mode lets a window reach.
__device__ inline bool overhangs(const Geometry &g, const Point &start, const Point &tap) {
    for (int axis = 0; axis < 3; axis++) {
        if (start.at[axis] + tap.at[axis] * g.dilation[axis] >= g.in[axis] + g.pad_end[axis]) return true;
    }
    return false;
}

#define FOR_EACH_TAP(tap, g)                                  \
    for (Point tap = {{0, 0, 0}}; tap.at[0] < g.kernel[0]; tap.at[0]++) \
        for (tap.at[1] = 0; tap.at[1] < g.kernel[1]; tap.at[1]++)       \
            for (tap.at[2] = 0; tap.at[2] < g.kernel[2]; tap.at[2]++)

#define KERNEL(name, suffix, T) \
    extern "C" __global__ void name##_##suffix(Arguments a) { name<T>(a); }

#define FLOAT_KERNELS(name) \
    KERNEL(name, float32, float) KERNEL(name, float64, double) KERNEL(name, float16, Half) KERNEL(name, bfloat16, BFloat)
