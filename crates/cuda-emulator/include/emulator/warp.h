// Shuffles, votes and syncs among the lanes of a warp.
#pragma once

namespace emulator {

inline unsigned lane() { return rank_in_block() % warpSize; }

template <class T> T shuffle(unsigned mask, T value, unsigned source, int line) {
    static_assert(sizeof(T) <= 32, "a shuffle moves at most 32 bytes");
    exchange({mask, &value, sizeof(T), source, false}, line);
    return value;
}

inline unsigned vote(unsigned mask, bool predicate, int line) {
    return exchange({mask, nullptr, 0, 0, predicate}, line);
}

}  // namespace emulator

inline void __syncwarp(unsigned mask = ~0u, EMULATOR_LINE) { emulator::vote(mask, false, line); }
inline unsigned __ballot_sync(unsigned mask, int yes, EMULATOR_LINE) { return emulator::vote(mask, yes, line); }
inline int __any_sync(unsigned mask, int yes, EMULATOR_LINE) { return emulator::vote(mask, yes, line) != 0; }
inline int __all_sync(unsigned mask, int yes, EMULATOR_LINE) { return emulator::vote(mask, !yes, line) == 0; }

// `width` cuts the warp into sections. A lane whose source lies outside its own keeps its value.
template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = warpSize, EMULATOR_LINE) {
    unsigned section = emulator::lane() / width * width;
    return emulator::shuffle(mask, value, section + (source & (width - 1)), line);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize, EMULATOR_LINE) {
    unsigned lane = emulator::lane();
    delta %= warpSize;
    return emulator::shuffle(mask, value, lane % width >= delta ? lane - delta : lane, line);
}

template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize, EMULATOR_LINE) {
    unsigned lane = emulator::lane();
    delta %= warpSize;
    return emulator::shuffle(mask, value, lane % width + delta < width ? lane + delta : lane, line);
}

// This one alone may reach into an earlier section.
template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize, EMULATOR_LINE) {
    unsigned lane = emulator::lane(), source = lane ^ (flip & (warpSize - 1));
    return emulator::shuffle(mask, value, source / width <= lane / width ? source : lane, line);
}
