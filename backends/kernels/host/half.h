// The 16-bit floats. Each operation is made in double and rounded once, to nearest even.
namespace convict {

template <int FRACTION> struct Narrow {
    static constexpr int INFINITE = 0x7fff >> FRACTION << FRACTION, BIAS = INFINITE >> (FRACTION + 1);
    unsigned short bits;

    Narrow() = default;
    template <typename T, typename = std::enable_if_t<std::is_arithmetic<T>::value>> Narrow(T number) {
        const double value = number, size = fabs(value);
        const int exponent = size < ldexp(1, 1 - BIAS) ? 1 - BIAS : size < ldexp(1, BIAS + 1) ? ilogb(size) : BIAS + 1;
        // A carry out of the fraction raises the exponent, up to infinity.
        const int rest = exponent > BIAS ? INFINITE : ((exponent + BIAS - 1) << FRACTION) + (int)rint(ldexp(size, FRACTION - exponent));
        bits = value != value ? 0x7fff : (signbit(value) ? 0x8000 : 0) | rest;
    }
    CONVICT_INLINE operator float() const {
        const uint32_t sign = (uint32_t)(bits & 0x8000) << 16, rest = (uint32_t)(bits & 0x7fff) << (23 - FRACTION);
        if ((bits & INFINITE) == INFINITE) return bit_cast<float>(sign | 0x7f800000 | rest);
        return bit_cast<float>(sign | rest) * bit_cast<float>((uint32_t)(254 - BIAS) << 23);
    }
    CONVICT_INLINE Narrow operator-() const { return -(float)*this; }

#define CONVICT_OPERATOR(op)                                                                             \
    template <typename T, typename = std::enable_if_t<std::is_same<T, Narrow>::value>>                   \
    CONVICT_INLINE Narrow operator op(T other) const { return (double)(float)*this op(double)(float) other; } \
    CONVICT_INLINE Narrow &operator op##=(Narrow other) { return *this = *this op other; }
    CONVICT_OPERATOR(+) CONVICT_OPERATOR(-) CONVICT_OPERATOR(*) CONVICT_OPERATOR(/)
};

template <typename T> struct alignas(4) Pair {
    T x, y;
    CONVICT_INLINE Pair operator+(Pair other) const { return {x + other.x, y + other.y}; }
    CONVICT_INLINE Pair operator-(Pair other) const { return {x - other.x, y - other.y}; }
    CONVICT_INLINE Pair operator*(Pair other) const { return {x * other.x, y * other.y}; }
    CONVICT_INLINE Pair &operator+=(Pair other) { return *this = *this + other; }
    CONVICT_INLINE Pair &operator*=(Pair other) { return *this = *this * other; }
};

}  // namespace convict

#define CONVICT_NARROW(T, T2, name, name2)                                                                  \
    inline T __float2##name(float value) { return value; }                                                  \
    inline T __float2##name##_rn(float value) { return value; }                                             \
    inline T __double2##name(double value) { return value; }                                                \
    inline T __int2##name##_rn(int value) { return value; }                                                 \
    inline float __##name##2float(T value) { return value; }                                                \
    inline unsigned short __##name##_as_ushort(T value) { return value.bits; }                              \
    inline T __ushort_as_##name(unsigned short bits) { return convict::bit_cast<T>(bits); }                 \
    inline T __hadd(T a, T b) { return a + b; }                                                             \
    inline T __hsub(T a, T b) { return a - b; }                                                             \
    inline T __hmul(T a, T b) { return a * b; }                                                             \
    inline T __hdiv(T a, T b) { return a / b; }                                                             \
    inline T __hfma(T a, T b, T c) { return (double)(float)a * (float)b + (float)c; }                       \
    inline T __hneg(T a) { return -a; }                                                                     \
    inline T __habs(T a) { return fabsf(a); }                                                               \
    inline T __hmax(T a, T b) { return fmaxf(a, b); }                                                       \
    inline T __hmin(T a, T b) { return fminf(a, b); }                                                       \
    inline T __hmax_nan(T a, T b) { return a != a || a > b ? a : b; }                                       \
    inline T __hmin_nan(T a, T b) { return a != a || a < b ? a : b; }                                       \
    inline short __##name##_as_short(T value) { return value.bits; }                                        \
    inline T __short_as_##name(short bits) { return convict::bit_cast<T>(bits); }                           \
    inline int __##name##2int_rn(T value) { return __float2int_rn(value); }                                 \
    inline int __##name##2int_rz(T value) { return __float2int_rz(value); }                                 \
    inline T hsqrt(T a) { return sqrt((double)a); }                                                         \
    inline T hrsqrt(T a) { return 1 / sqrt((double)a); }                                                    \
    inline T hrcp(T a) { return 1 / (double)a; }                                                            \
    inline T hexp(T a) { return exp((double)a); }                                                           \
    inline T hlog(T a) { return log((double)a); }                                                           \
    inline T hsin(T a) { return sin((double)a); }                                                           \
    inline T hcos(T a) { return cos((double)a); }                                                           \
    inline T hceil(T a) { return ceilf(a); }                                                                \
    inline T hfloor(T a) { return floorf(a); }                                                              \
    inline T hrint(T a) { return rintf(a); }                                                                \
    inline T htrunc(T a) { return truncf(a); }                                                              \
    inline int __hisinf(T a) { return isinf((float)a) ? (a > 0 ? 1 : -1) : 0; }                             \
    inline bool __hne(T a, T b) { return a < b || a > b; }                                                  \
    inline T __low2##name(T2 pair) { return pair.x; }                                                       \
    inline T __high2##name(T2 pair) { return pair.y; }                                                      \
    inline T2 __##name##2##name2(T value) { return {value, value}; }                                        \
    inline T2 __hsub2(T2 a, T2 b) { return a - b; }                                                         \
    inline T2 __hmin2(T2 a, T2 b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }                          \
    inline T2 h2exp(T2 a) { return {hexp(a.x), hexp(a.y)}; }                                                \
    inline bool __heq(T a, T b) { return a == b; }                                                          \
    inline bool __hgt(T a, T b) { return a > b; }                                                           \
    inline bool __hge(T a, T b) { return a >= b; }                                                          \
    inline bool __hlt(T a, T b) { return a < b; }                                                           \
    inline bool __hle(T a, T b) { return a <= b; }                                                          \
    inline bool __hisnan(T a) { return a != a; }                                                            \
    inline T2 make_##name2(T x, T y) { return {x, y}; }                                                     \
    inline T2 __halves2##name2(T x, T y) { return {x, y}; }                                                 \
    inline T2 __floats2##name2##_rn(float x, float y) { return {x, y}; }                                    \
    inline T2 __float2##name2##_rn(float value) { return {value, value}; }                                  \
    inline T2 __float22##name2##_rn(float2 both) { return {both.x, both.y}; }                               \
    inline float2 __##name2##2float2(T2 pair) { return {pair.x, pair.y}; }                                  \
    inline float __low2float(T2 pair) { return pair.x; }                                                    \
    inline float __high2float(T2 pair) { return pair.y; }                                                   \
    inline T2 __hadd2(T2 a, T2 b) { return a + b; }                                                         \
    inline T2 __hmul2(T2 a, T2 b) { return a * b; }                                                         \
    inline T2 __hfma2(T2 a, T2 b, T2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }          \
    inline T2 __hmax2(T2 a, T2 b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }

typedef convict::Narrow<10> __half, half, __nv_half;
typedef convict::Narrow<7> __nv_bfloat16, nv_bfloat16;
typedef convict::Pair<half> __half2, half2;
typedef convict::Pair<nv_bfloat16> __nv_bfloat162, nv_bfloat162;
CONVICT_NARROW(half, half2, half, half2)
CONVICT_NARROW(nv_bfloat16, nv_bfloat162, bfloat16, bfloat162)
