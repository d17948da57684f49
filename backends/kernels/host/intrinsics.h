// What device code calls: barriers, warp functions, atomics and arithmetic.
inline void __syncthreads() { convict::barrier(false); }
inline int __syncthreads_count(int vote) { return convict::barrier(vote).x; }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) > 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { convict::exchange(mask, 0); }
inline void __threadfence() { convict::fence(); }
inline void __threadfence_system() { convict::fence(); }
inline void __nanosleep(unsigned) {}
inline unsigned __activemask() { convict::lack("__activemask"); }
inline void __threadfence_block() {}
[[noreturn]] inline void __trap() { convict::fail("the kernel called __trap"); }

namespace convict {

// The value of the lane that `source` picks. From a lane that takes no part, it is poison.
template <typename T, typename Source> T shuffle(unsigned mask, T value, int width, Source source) {
    static_assert(sizeof value <= 8, "a shuffle takes at most 8 bytes");
    if (width < 1 || width > 32 || width & (width - 1)) fail("the width of a shuffle is not a power of 2 up to 32");
    uint64_t bits = 0;
    memcpy(&bits, (void *)&value, sizeof value);
    const Exchange warp = exchange(mask, bits);
    const int from = source(warp.lane, warp.lane & -width);
    return bit_cast<T>(warp.present >> from & 1 ? offer_of(from) : 0x0101010101010101ull * POISON);
}

template <typename T, typename Change> CONVICT_INLINE T update(T *address, Change change) {
    begin_atomic(address, sizeof(T));
    const T old = *address;
    *address = change(old);
    return end_atomic(), old;
}

// `join` of the values of all lanes in `mask`.
template <typename T, typename Join> T reduce(unsigned mask, T value, Join join) {
    const Exchange warp = exchange(mask, (uint64_t)value);
    for (int lane = 0; lane < 32; lane++) value = lane != warp.lane && warp.present >> lane & 1 ? join(value, (T)offer_of(lane)) : value;
    return value;
}

}  // namespace convict

template <typename T> T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
    return convict::shuffle(mask, value, width, [=](int, int first) { return first + (lane & (width - 1)); });
}
template <typename T> T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = 32) {
    return convict::shuffle(mask, value, width, [=](int own, int first) { return own - (int)(by & 31) >= first ? own - (int)(by & 31) : own; });
}
template <typename T> T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = 32) {
    return convict::shuffle(mask, value, width, [=](int own, int first) { return own + (int)(by & 31) < first + width ? own + (int)(by & 31) : own; });
}
template <typename T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
    return convict::shuffle(mask, value, width, [=](int own, int first) { return (own ^ (bits & 31)) < first + width ? own ^ (bits & 31) : own; });
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
    const convict::Exchange warp = convict::exchange(mask, vote != 0);
    unsigned votes = 0;
    for (int lane = 0; lane < 32; lane++) votes |= warp.present >> lane & 1 ? (unsigned)convict::offer_of(lane) << lane : 0;
    return votes;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

#define CONVICT_REDUCE(name, result) \
    template <typename T> T __reduce_##name##_sync(unsigned mask, T value) { return convict::reduce(mask, value, [](T a, T b) -> T { return result; }); }
CONVICT_REDUCE(add, a + b) CONVICT_REDUCE(min, a < b ? a : b) CONVICT_REDUCE(max, a > b ? a : b)
CONVICT_REDUCE(and, a & b) CONVICT_REDUCE(or, a | b) CONVICT_REDUCE(xor, a ^ b)

#define CONVICT_ATOMIC(name, result) \
    template <typename T> CONVICT_INLINE T name(T *address, convict::Same<T> value) { return convict::update(address, [&](T old) -> T { return result; }); }
CONVICT_ATOMIC(atomicAdd, old + value) CONVICT_ATOMIC(atomicSub, old - value) CONVICT_ATOMIC(atomicExch, value)
CONVICT_ATOMIC(atomicMin, value < old ? value : old) CONVICT_ATOMIC(atomicMax, value > old ? value : old)
CONVICT_ATOMIC(atomicAnd, old & value) CONVICT_ATOMIC(atomicOr, old | value) CONVICT_ATOMIC(atomicXor, old ^ value)
CONVICT_ATOMIC(atomicInc, old >= value ? 0 : old + 1) CONVICT_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
template <typename T> CONVICT_INLINE T atomicCAS(T *address, convict::Same<T> expected, convict::Same<T> value) {
    return convict::update(address, [&](T old) { return old == expected ? value : old; });
}

#define CONVICT_CACHED(load, store) \
    template <typename T> CONVICT_INLINE T load(const T *address) { return *address; } \
    template <typename T> CONVICT_INLINE void store(T *address, convict::Same<T> value) { *address = value; }
CONVICT_CACHED(__ldg, __stwb) CONVICT_CACHED(__ldca, __stwt) CONVICT_CACHED(__ldcg, __stcg) CONVICT_CACHED(__ldcs, __stcs)

// For floats these pass over a NaN, as they do on a GPU.
inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }
template <typename A, typename B, typename T = decltype(A() + B()), typename = std::enable_if_t<std::is_arithmetic<T>::value>>
T min(A a, B b) { return (T)b < (T)a || a != a ? (T)b : (T)a; }
template <typename A, typename B, typename T = decltype(A() + B()), typename = std::enable_if_t<std::is_arithmetic<T>::value>>
T max(A a, B b) { return (T)b > (T)a || a != a ? (T)b : (T)a; }

inline float __uint_as_float(unsigned bits) { return convict::bit_cast<float>(bits); }
inline float __int_as_float(int bits) { return convict::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return convict::bit_cast<unsigned>(value); }
inline int __float_as_int(float value) { return convict::bit_cast<int>(value); }
inline double __longlong_as_double(long long bits) { return convict::bit_cast<double>(bits); }
inline long long __double_as_longlong(double value) { return convict::bit_cast<long long>(value); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __frcp_rn(float value) { return 1 / value; }
inline float __fsqrt_rn(float value) { return sqrtf(value); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (uint64_t)a * b >> 32; }
inline int __mulhi(int a, int b) { return (int64_t)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline int __mul24(int a, int b) { return (int)((unsigned)a << 8) / 256 * (int64_t)((int)((unsigned)b << 8) / 256); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline unsigned __brev(unsigned bits) {
    unsigned reversed = 0;
    for (int nth = 0; nth < 32; nth++) reversed |= (bits >> nth & 1) << (31 - nth);
    return reversed;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choice) {
    unsigned bytes = 0;
    for (int nth = 0; nth < 4; nth++) bytes |= (unsigned)(((uint64_t)high << 32 | low) >> 8 * (choice >> 4 * nth & 7) & 255) << 8 * nth;
    return bytes;
}
inline int __dp4a(int a, int b, int sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (int8_t)(a >> shift) * (int8_t)(b >> shift);
    return sum;
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 255) * (b >> shift & 255);
    return sum;
}

// A conversion to an integer saturates, and gives 0 for a NaN.
#define CONVICT_ROUNDS(mode, function) \
    inline int __float2int_##mode(float value) { return value != value ? 0 : fmin(fmax(function(value), INT_MIN), INT_MAX); } \
    inline unsigned __float2uint_##mode(float value) { return fmin(fmax(function(value), 0), UINT_MAX); }
CONVICT_ROUNDS(rn, rint) CONVICT_ROUNDS(rz, trunc) CONVICT_ROUNDS(rd, floor) CONVICT_ROUNDS(ru, ceil)
inline float __int2float_rn(int value) { return value; }
inline float __uint2float_rn(unsigned value) { return value; }
inline float __double2float_rn(double value) { return value; }
inline float __saturatef(float value) { return fminf(fmaxf(value, 0), 1); }

// The fast forms are as exact here as the plain ones. glibc declares their names for itself.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
inline float __fdividef(float a, float b) { return a / b; }
inline float fdividef(float a, float b) { return a / b; }
inline float __frsqrt_rn(float value) { return 1 / sqrt((double)value); }
#define rsqrtf __frsqrt_rn
#define rsqrt(value) (1 / sqrt(value))
inline double normcdf(double value) { return erfc(-value * M_SQRT1_2) / 2; }
inline float normcdff(float value) { return normcdf(value); }
#define CUDART_INF_F INFINITY
#define CUDART_NAN_F NAN
#define CUDART_INF ((double)INFINITY)
#define CUDART_PI_F ((float)M_PI)
