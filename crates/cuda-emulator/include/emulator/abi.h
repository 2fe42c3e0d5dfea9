// What compiled kernels and the worker that runs them know of each other.
#pragma once

typedef __SIZE_TYPE__ size_t;

struct uint3 {
    unsigned x, y, z;
};

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

#pragma GCC visibility push(default)

// The worker sets these before it runs or resumes a thread.
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulator {

// The driver's codes for faults.
enum Code { INVALID_IMAGE = 200, ILLEGAL_ADDRESS = 700, TIMEOUT = 702, MISALIGNED = 716, FAILED = 719 };

// A module exports one of these for each kernel, as `emulator_entry_NAME`.
struct Entry {
    void (*run)(void* const* arguments);
    // An address inside the module's thread-local block, which holds its static shared memory.
    void* (*shared_anchor)();
    unsigned launch_bound;
    unsigned parameter_count;
    const unsigned* parameter_sizes;
};

// One lane's part in an operation of several lanes of a warp.
struct Exchange {
    unsigned mask;
    // A shuffle replaces these bytes with those of lane `source`. A vote or a sync has none.
    void* value;
    unsigned bytes;
    unsigned source;
    bool predicate;
};

extern bool cooperative;
extern char* const dynamic_shared;

[[noreturn]] void fault(Code code, const char* format, ...) __attribute__((format(printf, 2, 3)));
// Returns how many threads passed a true predicate.
unsigned sync_block(bool predicate, int line);
void sync_grid(int line);
// Returns the lanes that passed a true predicate.
unsigned exchange(const Exchange& part, int line);
// Poisons the target now, and copies when the thread waits.
void copy_later(void* to, const void* from, size_t bytes, int line);
void finish_copies(unsigned newest_to_leave);

}  // namespace emulator

#pragma GCC visibility pop
