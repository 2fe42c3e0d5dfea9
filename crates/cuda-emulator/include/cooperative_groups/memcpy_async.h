// Asynchronous copies. The target turns to NaN when a copy starts, and gets its values only at the
// wait, so a kernel that touches it too early or reuses it too soon computes nonsense. It stays
// NaN if the source changes in between.
#pragma once

#include <cooperative_groups.h>

namespace emulator {

template <class Size> constexpr size_t promised_alignment = 1;
template <template <size_t> class Aligned, size_t Bytes> constexpr size_t promised_alignment<Aligned<Bytes>> = Bytes;

template <class T> constexpr size_t alignment_of = alignof(T);
template <> constexpr size_t alignment_of<void> = 1;

// Starts this thread's share of the group's copy.
template <class Group>
void start_copy(const Group& group, void* to, const void* from, size_t bytes, size_t alignment, int line) {
    if ((size_t(to) | size_t(from) | bytes) % alignment != 0) {
        fault(MISALIGNED, "line %d: memcpy_async of %zu bytes from %p to %p is not aligned to %zu", line, bytes, from,
              to, alignment);
    }
    size_t units = bytes / alignment, rank = group.thread_rank(), threads = group.size();
    size_t start = units * rank / threads * alignment, end = units * (rank + 1) / threads * alignment;
    copy_later(static_cast<char*>(to) + start, static_cast<const char*>(from) + start, end - start, line);
}

}  // namespace emulator

namespace cooperative_groups {

template <class Group, class T, class Size>
void memcpy_async(const Group& group, T* to, const T* from, const Size& bytes, EMULATOR_LINE) {
    size_t alignment = max(emulator::promised_alignment<Size>, emulator::alignment_of<T>);
    emulator::start_copy(group, to, from, size_t(bytes), alignment, line);
}

// The sizes count elements, and the smaller wins.
template <class Group, class T, class ToSize, class FromSize>
void memcpy_async(const Group& group, T* to, const ToSize& room, const T* from, const FromSize& count, EMULATOR_LINE) {
    size_t alignment = max(emulator::promised_alignment<ToSize>, alignof(T));
    emulator::start_copy(group, to, from, min(size_t(room), size_t(count)) * sizeof(T), alignment, line);
}

template <unsigned NewestToLeave, class Group> void wait_prior(const Group& group, EMULATOR_LINE) {
    emulator::finish_copies(NewestToLeave);
    group.sync(line);
}

template <class Group> void wait(const Group& group, EMULATOR_LINE) { wait_prior<0>(group, line); }

}  // namespace cooperative_groups
