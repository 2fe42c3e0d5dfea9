// The operations that reduce and scan take.
#pragma once

namespace cooperative_groups {

#define EMULATOR_OPERATION(name, result) \
    template <class T> struct name {     \
        T operator()(T a, T b) const { return result; } \
    };
EMULATOR_OPERATION(plus, a + b)
EMULATOR_OPERATION(less, b < a ? b : a)
EMULATOR_OPERATION(greater, a < b ? b : a)
EMULATOR_OPERATION(bit_and, a & b)
EMULATOR_OPERATION(bit_or, a | b)
EMULATOR_OPERATION(bit_xor, a ^ b)

}  // namespace cooperative_groups
