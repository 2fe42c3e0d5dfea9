// All that CUDA C++ has without an #include. The compiler reads this before each module.
#pragma once

#include <emulator/abi.h>

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define __CUDA_ARCH__ 900

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
// The worker has one system thread. It poisons this storage for each block, and swaps it at grid syncs.
#define __shared__ thread_local

typedef __PTRDIFF_TYPE__ ptrdiff_t;
constexpr int warpSize = 32;

#define EMULATOR_VECTORS(name, T)                                            \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                       \
    struct alignas(16) name##4 { T x, y, z, w; };                            \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }               \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(uint, unsigned)
EMULATOR_VECTORS(longlong, long long)
EMULATOR_VECTORS(ulonglong, unsigned long long)
EMULATOR_VECTORS(float, float)
EMULATOR_VECTORS(double, double)

#pragma GCC visibility push(default)
extern "C" int printf(const char* format, ...);
extern "C" void* memcpy(void* to, const void* from, size_t bytes);
extern "C" void* memset(void* to, int byte, size_t bytes);
#pragma GCC visibility pop

namespace emulator {

// Keeps a parameter from taking part in template deduction.
template <class T> struct Identity { using type = T; };
template <class T> using Same = typename Identity<T>::type;

// What `extern __shared__ T name[]` is rewritten to take its address from.
struct DynamicShared {
    template <class T> operator T*() const { return reinterpret_cast<T*>(dynamic_shared); }
};

inline unsigned threads_in_block() { return blockDim.x * blockDim.y * blockDim.z; }
inline unsigned rank_in_block() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }

}  // namespace emulator

// A last parameter that tells the worker which line a call is on.
#define EMULATOR_LINE int line = __builtin_LINE()

[[noreturn]] inline void __trap(EMULATOR_LINE) { emulator::fault(emulator::FAILED, "trapped on line %d", line); }

inline void __syncthreads(EMULATOR_LINE) { emulator::sync_block(false, line); }
inline int __syncthreads_count(int predicate, EMULATOR_LINE) { return emulator::sync_block(predicate, line); }
inline int __syncthreads_or(int predicate, EMULATOR_LINE) { return emulator::sync_block(predicate, line) != 0; }
inline int __syncthreads_and(int predicate, EMULATOR_LINE) { return emulator::sync_block(!predicate, line) == 0; }

// Threads run one at a time, so all memory is already in order.
inline void __threadfence_block() {}
inline void __threadfence() {}
inline void __threadfence_system() {}

#include <emulator/atomics.h>
#include <emulator/entry.h>
#include <emulator/intrinsics.h>
#include <emulator/math.h>
#include <emulator/warp.h>
