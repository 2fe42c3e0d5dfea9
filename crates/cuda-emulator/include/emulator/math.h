// The maths functions, from the host's library. Those that IEEE 754 defines exactly give a GPU's
// bits, but for the payloads of NaNs. The rest may differ from a GPU's by a few ulp.
#pragma once

#define EMULATOR_UNARY(name)                                           \
    inline double name(double x) { return __builtin_##name(x); }       \
    inline float name##f(float x) { return __builtin_##name##f(x); }   \
    inline float name(float x) { return name##f(x); }
#define EMULATOR_BINARY(name, First, Second, SecondOfFloat)                              \
    inline double name(First x, Second y) { return __builtin_##name(x, y); }             \
    inline float name##f(float x, SecondOfFloat y) { return __builtin_##name##f(x, y); } \
    inline float name(float x, SecondOfFloat y) { return name##f(x, y); }

EMULATOR_UNARY(fabs) EMULATOR_UNARY(sqrt) EMULATOR_UNARY(cbrt)
EMULATOR_UNARY(floor) EMULATOR_UNARY(ceil) EMULATOR_UNARY(trunc)
EMULATOR_UNARY(round) EMULATOR_UNARY(rint) EMULATOR_UNARY(nearbyint)
EMULATOR_UNARY(exp) EMULATOR_UNARY(exp2) EMULATOR_UNARY(exp10) EMULATOR_UNARY(expm1)
EMULATOR_UNARY(log) EMULATOR_UNARY(log2) EMULATOR_UNARY(log10) EMULATOR_UNARY(log1p)
EMULATOR_UNARY(sin) EMULATOR_UNARY(cos) EMULATOR_UNARY(tan)
EMULATOR_UNARY(asin) EMULATOR_UNARY(acos) EMULATOR_UNARY(atan)
EMULATOR_UNARY(sinh) EMULATOR_UNARY(cosh) EMULATOR_UNARY(tanh)
EMULATOR_UNARY(asinh) EMULATOR_UNARY(acosh) EMULATOR_UNARY(atanh)
EMULATOR_UNARY(erf) EMULATOR_UNARY(erfc) EMULATOR_UNARY(tgamma) EMULATOR_UNARY(lgamma)

EMULATOR_BINARY(pow, double, double, float)
EMULATOR_BINARY(atan2, double, double, float)
EMULATOR_BINARY(hypot, double, double, float)
EMULATOR_BINARY(fmod, double, double, float)
EMULATOR_BINARY(remainder, double, double, float)
EMULATOR_BINARY(copysign, double, double, float)
EMULATOR_BINARY(nextafter, double, double, float)
EMULATOR_BINARY(ldexp, double, int, int)
EMULATOR_BINARY(scalbn, double, int, int)
EMULATOR_BINARY(frexp, double, int*, int*)

// `letter` is the one in CUDA's names of rounded operations, such as __dadd_rn.
#define EMULATOR_ARITHMETIC(T, suffix, letter)                                       \
    inline bool isnan(T x) { return x != x; }                                        \
    inline bool isinf(T x) { return __builtin_isinf(x); }                            \
    inline bool isfinite(T x) { return __builtin_isfinite(x); }                      \
    inline bool signbit(T x) { return __builtin_signbit(x); }                        \
    inline T abs(T x) { return fabs(x); }                                            \
    inline T fma(T a, T b, T c) { return __builtin_fma##suffix(a, b, c); }           \
    inline T rsqrt(T x) { return 1 / sqrt(x); }                                      \
    /* A GPU ignores one NaN, and puts -0 below +0. */                               \
    inline T fmin(T a, T b) { return b != b || a < b || (a == b && signbit(a)) ? a : b; } \
    inline T fmax(T a, T b) { return b != b || a > b || (a == b && signbit(b)) ? a : b; } \
    inline T min(T a, T b) { return fmin(a, b); }                                    \
    inline T max(T a, T b) { return fmax(a, b); }                                    \
    inline T __##letter##add_rn(T a, T b) { return a + b; }                          \
    inline T __##letter##sub_rn(T a, T b) { return a - b; }                          \
    inline T __##letter##mul_rn(T a, T b) { return a * b; }                          \
    inline T __##letter##div_rn(T a, T b) { return a / b; }                          \
    inline T __##letter##sqrt_rn(T x) { return sqrt(x); }                            \
    inline T __fma##suffix##_rn(T a, T b, T c) { return fma(a, b, c); }
EMULATOR_ARITHMETIC(float, f, f)
EMULATOR_ARITHMETIC(double, , d)

inline float fmaf(float a, float b, float c) { return fma(a, b, c); }
inline float fminf(float a, float b) { return fmin(a, b); }
inline float fmaxf(float a, float b) { return fmax(a, b); }
inline float rsqrtf(float x) { return rsqrt(x); }
