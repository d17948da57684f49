// The host shim lets a C++ compiler build CUDA source for the CPU. Its files are joined in the order of shim/mod.rs.
// This one has the versions, the qualifiers and the vector types.
#include <stddef.h>

// In a checked build, these two go through check.cpp. The first declaration decides that.
#ifdef CONVICT_CHECKED
extern "C" void *memcpy(void *, const void *, size_t) noexcept __asm__("convict_memcpy");
extern "C" void *memset(void *, int, size_t) noexcept __asm__("convict_memset");
#endif

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <type_traits>

// As nvcc 13.0 compiles for an A100. Without these, code that ships would be left out.
#define CONVICT_HOST_SHIM 1
#define __CUDACC__ 1
#define __NVCC__ 1
#ifndef __CUDA_ARCH__
#define __CUDA_ARCH__ 800
#endif
#define __CUDA_ARCH_LIST__ __CUDA_ARCH__
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define __CUDACC_VER_BUILD__ 88
#define CUDA_VERSION 13000
#define CUDART_VERSION CUDA_VERSION
#define __CUDART_API_VERSION CUDA_VERSION

// translate.rs takes out these three. They are defined, since portable source would otherwise define them as nothing.
#define __global__ __global__
#define __shared__ __shared__
#define __launch_bounds__ __launch_bounds__

#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#ifndef __clang__
#define __builtin_assume(condition) ((void)0)
#endif

// What touches the user's memory becomes part of the user's line.
#define CONVICT_INLINE __attribute__((always_inline)) inline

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

typedef double4 double4_16a;
typedef long4 long4_16a;

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 all) : x(all.x), y(all.y), z(all.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace convict {

// What a shuffle gets from a lane that takes no part.
constexpr int POISON = 0x7b;

template <typename To, typename From> To bit_cast(const From &from) {
    To to;
    memcpy((void *)&to, &from, sizeof to);
    return to;
}

// Keeps an argument out of a template's deduction, so that it is converted as for a plain function.
template <typename T> using Same = typename std::enable_if<true, T>::type;

// A line of the user's source. As a default argument, it is the caller's.
struct Line {
    const char *file;
    int number;
    constexpr Line(const char *file = __builtin_FILE(), int number = __builtin_LINE()) : file(file), number(number) {}
};

// For what would stop or hang a GPU, or has no defined result there.
[[noreturn]] void fail(const char *why);
// For what the shim only declares.
[[noreturn]] void lack(const char *what);

}  // namespace convict
