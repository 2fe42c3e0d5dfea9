// Reductions over a tile. The terms pair up as on a GPU, so floating-point sums round alike.
#pragma once

#include <cooperative_groups.h>
#include <emulator/functional.h>

namespace cooperative_groups {

template <unsigned Size, class Parent, class T, class Operation>
auto reduce(const thread_block_tile<Size, Parent>& tile, T value, Operation combine, EMULATOR_LINE) {
    decltype(combine(value, value)) total = value;
    for (unsigned distance = Size / 2; distance > 0; distance /= 2) {
        total = combine(total, tile.shfl_xor(total, distance, line));
    }
    return total;
}

}  // namespace cooperative_groups
