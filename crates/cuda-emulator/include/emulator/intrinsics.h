// Bit casts, conversions and integer intrinsics.
#pragma once

#define EMULATOR_BIT_CAST(name, To, From) \
    inline To name(From x) { return __builtin_bit_cast(To, x); }
EMULATOR_BIT_CAST(__float_as_int, int, float)
EMULATOR_BIT_CAST(__float_as_uint, unsigned, float)
EMULATOR_BIT_CAST(__int_as_float, float, int)
EMULATOR_BIT_CAST(__uint_as_float, float, unsigned)
EMULATOR_BIT_CAST(__double_as_longlong, long long, double)
EMULATOR_BIT_CAST(__longlong_as_double, double, long long)

inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
    return __longlong_as_double((unsigned long long)high << 32 | unsigned(low));
}

namespace emulator {

// Conversions to integers saturate. NaN gives 0 from float to 32 bits, and otherwise the top bit alone.
template <class To, class From> To saturate(From x) {
    constexpr To top_bit = To(1ull << (8 * sizeof(To) - 1));
    constexpr To least = top_bit < 0 ? top_bit : 0, most = ~least;
    if (x != x) return sizeof(To) == 4 && sizeof(From) == 4 ? 0 : top_bit;
    return x <= From(least) ? least : x >= From(most) ? most : To(x);
}

}  // namespace emulator

#define EMULATOR_ROUNDINGS(name, To, From)                                                    \
    inline To name##_rz(From x) { return emulator::saturate<To>(x); }                         \
    inline To name##_rn(From x) { return emulator::saturate<To>(From(__builtin_rint(x))); }   \
    inline To name##_rd(From x) { return emulator::saturate<To>(From(__builtin_floor(x))); }  \
    inline To name##_ru(From x) { return emulator::saturate<To>(From(__builtin_ceil(x))); }
#define EMULATOR_CONVERSIONS(name, Integer)                             \
    EMULATOR_ROUNDINGS(__float2##name, Integer, float)                  \
    EMULATOR_ROUNDINGS(__double2##name, Integer, double)                \
    inline float __##name##2float_rn(Integer x) { return float(x); }    \
    inline double __##name##2double_rn(Integer x) { return double(x); }
EMULATOR_CONVERSIONS(int, int)
EMULATOR_CONVERSIONS(uint, unsigned)
EMULATOR_CONVERSIONS(ll, long long)
EMULATOR_CONVERSIONS(ull, unsigned long long)
inline float __double2float_rn(double x) { return float(x); }

inline int __popcll(unsigned long long x) {
    int count = 0;
    for (; x != 0; x &= x - 1) ++count;
    return count;
}
inline int __popc(unsigned x) { return __popcll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

#define EMULATOR_MIN_MAX(T)                          \
    inline T min(T a, T b) { return b < a ? b : a; } \
    inline T max(T a, T b) { return a < b ? b : a; }
EMULATOR_MIN_MAX(int)
EMULATOR_MIN_MAX(unsigned)
EMULATOR_MIN_MAX(long)
EMULATOR_MIN_MAX(unsigned long)
EMULATOR_MIN_MAX(long long)
EMULATOR_MIN_MAX(unsigned long long)
inline int abs(int x) { return x < 0 ? -x : x; }
inline long long llabs(long long x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return llabs(x); }

// Cache hints.
template <class T> T __ldg(const T* address) { return *address; }
template <class T> T __ldcg(const T* address) { return *address; }
template <class T> T __ldcs(const T* address) { return *address; }
template <class T> void __stcg(T* address, emulator::Same<T> value) { *address = value; }
template <class T> void __stcs(T* address, emulator::Same<T> value) { *address = value; }
