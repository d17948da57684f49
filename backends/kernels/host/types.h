// The host shim lets a C++ compiler build CUDA source for the CPU. Its files are joined in the order of shim/mod.rs.
// This one has the qualifiers and the vector types.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <type_traits>
#include <vector>

// Without these, code that is meant for the device would be left out.
#define __CUDACC__ 1
#define __CUDA_ARCH__ 800

#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))

#define CONVICT_VECTORS(T, name)                                                     \
    struct name##1 { T x; };                                                         \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                               \
    struct name##3 { T x, y, z; };                                                   \
    struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; };    \
    inline name##1 make_##name##1(T x) { return {x}; }                               \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                       \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }               \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
CONVICT_VECTORS(signed char, char) CONVICT_VECTORS(unsigned char, uchar)
CONVICT_VECTORS(short, short) CONVICT_VECTORS(unsigned short, ushort)
CONVICT_VECTORS(int, int) CONVICT_VECTORS(unsigned, uint)
CONVICT_VECTORS(long, long) CONVICT_VECTORS(unsigned long, ulong)
CONVICT_VECTORS(long long, longlong) CONVICT_VECTORS(unsigned long long, ulonglong)
CONVICT_VECTORS(float, float) CONVICT_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 all) : x(all.x), y(all.y), z(all.z) {}
};

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace convict {

// What memory holds before it is written.
constexpr int POISON = 0x7b;

template <typename To, typename From> To bit_cast(const From &from) {
    To to;
    memcpy((void *)&to, &from, sizeof to);
    return to;
}

// Keeps an argument out of a template's deduction, so that it is converted as for a plain function.
template <typename T> using Same = typename std::enable_if<true, T>::type;

// For what would hang a GPU, or has no defined result there.
[[noreturn]] inline void fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    abort();
}

}  // namespace convict
