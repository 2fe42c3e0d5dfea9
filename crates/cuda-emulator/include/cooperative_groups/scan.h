// Scans over a tile. The terms pair up as on a GPU, so floating-point sums round alike.
#pragma once

#include <cooperative_groups.h>
#include <emulator/functional.h>

namespace cooperative_groups {

template <unsigned Size, class Parent, class T, class Operation = plus<T>>
auto inclusive_scan(const thread_block_tile<Size, Parent>& tile, T value, Operation combine = {}, EMULATOR_LINE) {
    decltype(combine(value, value)) prefix = value;
    for (unsigned distance = 1; distance < Size; distance *= 2) {
        auto earlier = tile.shfl_up(prefix, distance, line);
        if (tile.thread_rank() >= distance) prefix = combine(prefix, earlier);
    }
    return prefix;
}

// The first thread gets a zero, whatever the operation.
template <unsigned Size, class Parent, class T, class Operation = plus<T>>
auto exclusive_scan(const thread_block_tile<Size, Parent>& tile, T value, Operation combine = {}, EMULATOR_LINE) {
    auto earlier = tile.shfl_up(inclusive_scan(tile, value, combine, line), 1, line);
    return tile.thread_rank() == 0 ? decltype(earlier){} : earlier;
}

}  // namespace cooperative_groups
