// What kernels may touch: the driver's allocations, and their block's shared memory.
#pragma once

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include <vector>

#include "faults.h"

// As a float and as a double, this byte repeated is a NaN.
constexpr int POISON = 0xFF;

struct Span {
    char* start;
    size_t bytes;

    char* end() const { return start + bytes; }
};

// Fills the bytes that no guard page can cover. It reads as a NaN too, but not as the poison, so a
// stray copy of fresh memory shows.
class Canary {
    static constexpr size_t LONGEST = 64 << 10;
    alignas(4) char pattern_[LONGEST + 4];

    const char* for_span(Span span) const { return pattern_ + size_t(span.start) % 4; }

public:
    Canary() {
        const unsigned nan = 0xFFFDA5A5;
        for (size_t at = 0; at < sizeof pattern_; at += 4) memcpy(pattern_ + at, &nan, 4);
    }

    void paint(Span span) const { memcpy(span.start, for_span(span), span.bytes); }
    bool is_intact(Span span) const { return memcmp(span.start, for_span(span), span.bytes) == 0; }
};

inline const Canary canary;

// The driver's arena, at the driver's addresses. Only the pages of listed allocations are accessible.
class GlobalMemory {
    Span arena_;
    std::vector<Span> allocations_;
    size_t page_ = sysconf(_SC_PAGESIZE);

    Span before(Span it) const { return {it.start - size_t(it.start) % page_, size_t(it.start) % page_}; }
    Span after(Span it) const { return {it.end(), -size_t(it.end()) % page_}; }

public:
    GlobalMemory(const char* path, Span arena) : arena_(arena) {
        int flags = MAP_SHARED | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
        if (mmap(arena.start, arena.bytes, PROT_NONE, flags, open(path, O_RDWR), 0) != arena.start) {
            emulator::fault(emulator::FAILED, "cannot map device memory from %s: %m", path);
        }
        madvise(arena.start, arena.bytes, MADV_DONTDUMP);
    }

    void allow(const std::vector<Span>& allocations) {
        mprotect(arena_.start, arena_.bytes, PROT_NONE);
        allocations_ = allocations;
        for (Span it : allocations_) {
            mprotect(before(it).start, after(it).end() - before(it).start, PROT_READ | PROT_WRITE);
            canary.paint(before(it));
            canary.paint(after(it));
        }
    }

    void check_for_overruns() const {
        for (Span it : allocations_) {
            bool below = !canary.is_intact(before(it));
            if (below || !canary.is_intact(after(it))) {
                emulator::fault(emulator::ILLEGAL_ADDRESS, "wrote %s the %zu bytes allocated at %p",
                                below ? "before" : "past", it.bytes, it.start);
            }
        }
    }
};

constexpr size_t SHARED_MARGIN = 1 << 10;
alignas(1024) inline char dynamic_storage[SHARED_MARGIN + (227 << 10) + SHARED_MARGIN];
char* const emulator::dynamic_shared = dynamic_storage + SHARED_MARGIN;

// The shared memory of the one block that is running.
struct SharedMemory {
    Span fixed, dynamic;

    Span below() const { return {dynamic.start - SHARED_MARGIN, SHARED_MARGIN}; }
    Span above() const { return {dynamic.end(), SHARED_MARGIN}; }

    void paint_margins() const {
        canary.paint(below());
        canary.paint(above());
    }

    void check_for_overruns() const {
        if (!canary.is_intact(below()) || !canary.is_intact(above())) {
            emulator::fault(emulator::ILLEGAL_ADDRESS, "wrote outside its %zu bytes of dynamic shared memory",
                            dynamic.bytes);
        }
    }

    void poison() const {
        memset(fixed.start, POISON, fixed.bytes);
        memset(dynamic.start, POISON, dynamic.bytes);
    }

    void save(std::vector<char>& copy) const {
        copy.resize(fixed.bytes + dynamic.bytes);
        memcpy(copy.data(), fixed.start, fixed.bytes);
        memcpy(copy.data() + fixed.bytes, dynamic.start, dynamic.bytes);
    }

    void restore(const std::vector<char>& copy) const {
        memcpy(fixed.start, copy.data(), fixed.bytes);
        memcpy(dynamic.start, copy.data() + fixed.bytes, dynamic.bytes);
    }
};

// The thread-local block that holds `anchor`.
inline Span thread_local_block(void* anchor) {
    Span found{static_cast<char*>(anchor), 0};
    auto visit = [](dl_phdr_info* library, size_t, void* result) {
        Span& found = *static_cast<Span*>(result);
        for (int i = 0; i < library->dlpi_phnum; ++i) {
            Span block{static_cast<char*>(library->dlpi_tls_data), library->dlpi_phdr[i].p_memsz};
            if (library->dlpi_phdr[i].p_type == PT_TLS && block.start <= found.start && found.start < block.end()) {
                found = block;
                return 1;
            }
        }
        return 0;
    };
    dl_iterate_phdr(visit, &found);
    return found;
}
