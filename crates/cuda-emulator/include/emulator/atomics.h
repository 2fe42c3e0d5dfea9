// Atomics, for the types that CUDA has them for. Threads give way only at barriers and warp
// operations, so a plain update is atomic here.
#pragma once

#define EMULATOR_ATOMIC_IN_SCOPE(name, T, updated) \
    inline T name(T* address, T value) {           \
        T old = *address;                          \
        *address = updated;                        \
        return old;                                \
    }
#define EMULATOR_ATOMIC(name, T, updated)              \
    EMULATOR_ATOMIC_IN_SCOPE(name, T, updated)         \
    EMULATOR_ATOMIC_IN_SCOPE(name##_block, T, updated) \
    EMULATOR_ATOMIC_IN_SCOPE(name##_system, T, updated)

#define EMULATOR_ORDER_AND_BIT_ATOMICS(T)                    \
    EMULATOR_ATOMIC(atomicMin, T, value < old ? value : old) \
    EMULATOR_ATOMIC(atomicMax, T, value > old ? value : old) \
    EMULATOR_ATOMIC(atomicAnd, T, old & value)               \
    EMULATOR_ATOMIC(atomicOr, T, old | value)                \
    EMULATOR_ATOMIC(atomicXor, T, old ^ value)

#define EMULATOR_INTEGER_ATOMICS(T)                       \
    EMULATOR_ORDER_AND_BIT_ATOMICS(T)                     \
    EMULATOR_ATOMIC(atomicAdd, T, old + value)            \
    EMULATOR_ATOMIC(atomicExch, T, value)                 \
    inline T atomicCAS(T* address, T expected, T value) { \
        T old = *address;                                 \
        if (old == expected) *address = value;            \
        return old;                                       \
    }

EMULATOR_INTEGER_ATOMICS(int)
EMULATOR_INTEGER_ATOMICS(unsigned)
EMULATOR_INTEGER_ATOMICS(unsigned long long)
EMULATOR_ORDER_AND_BIT_ATOMICS(long long)
EMULATOR_ATOMIC(atomicSub, int, old - value)
EMULATOR_ATOMIC(atomicSub, unsigned, old - value)
EMULATOR_ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)
EMULATOR_ATOMIC(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
EMULATOR_ATOMIC(atomicAdd, float, old + value)
EMULATOR_ATOMIC(atomicAdd, double, old + value)
EMULATOR_ATOMIC(atomicExch, float, value)
