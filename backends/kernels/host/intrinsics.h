// What device code calls: barriers, warp functions, atomics and arithmetic.
inline void __syncthreads() { convict::block.barrier(false); }
inline int __syncthreads_count(int vote) { return convict::block.barrier(vote).x; }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) > 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { convict::block.exchange(mask, 0); }
inline void __threadfence() {}
inline void __threadfence_block() {}
[[noreturn]] inline void __trap() { convict::fail("the kernel called __trap"); }

namespace convict {

// The value of the lane that `source` picks. From a lane that takes no part, it is poison.
template <typename T, typename Source> T shuffle(unsigned mask, T value, int width, Source source) {
    static_assert(sizeof value <= 8, "a shuffle takes at most 8 bytes");
    if (width < 1 || width > 32 || width & (width - 1)) fail("the width of a shuffle is not a power of 2 up to 32");
    uint64_t bits = 0;
    memcpy(&bits, (void *)&value, sizeof value);
    const Exchange warp = block.exchange(mask, bits);
    const int from = source(warp.lane, warp.lane & -width);
    return bit_cast<T>(warp.present >> from & 1 ? warp.lanes[from].kept : 0x0101010101010101ull * POISON);
}

template <typename T, typename Change> T update(T *address, Change change) {
    const T old = *address;
    *address = change(old);
    return old;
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
    const convict::Exchange warp = convict::block.exchange(mask, vote != 0);
    unsigned votes = 0;
    for (int lane = 0; lane < 32; lane++) votes |= warp.present >> lane & 1 ? (unsigned)warp.lanes[lane].kept << lane : 0;
    return votes;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

#define CONVICT_ATOMIC(name, result) \
    template <typename T> T name(T *address, convict::Same<T> value) { return convict::update(address, [&](T old) -> T { return result; }); }
CONVICT_ATOMIC(atomicAdd, old + value) CONVICT_ATOMIC(atomicSub, old - value) CONVICT_ATOMIC(atomicExch, value)
CONVICT_ATOMIC(atomicMin, value < old ? value : old) CONVICT_ATOMIC(atomicMax, value > old ? value : old)
CONVICT_ATOMIC(atomicAnd, old & value) CONVICT_ATOMIC(atomicOr, old | value) CONVICT_ATOMIC(atomicXor, old ^ value)
CONVICT_ATOMIC(atomicInc, old >= value ? 0 : old + 1) CONVICT_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
template <typename T> T atomicCAS(T *address, convict::Same<T> expected, convict::Same<T> value) {
    return convict::update(address, [&](T old) { return old == expected ? value : old; });
}

template <typename T> T __ldg(const T *address) { return *address; }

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
