// Runs a launch: one block at a time, and in it one thread at a time, each for as long as it can.
//
// A fiber runs thread after thread until one has to wait, and only then does another fiber take
// over. So a kernel with no barrier needs one fiber and one switch a block.
#pragma once

#include <vector>

#include "fiber.h"
#include "memory.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;
bool emulator::cooperative;

namespace scheduler {

using namespace emulator;

constexpr unsigned WARP = 32, MAX_THREADS = 1024, MAX_SHUFFLE_BYTES = 32;

// Which of `count` things goes at `turn`: the odd ones downwards, then the even ones upwards. The
// first and each neighbour of another thus run early for some and late for others, and a missing
// barrier shows whichever way the data flows.
inline size_t scrambled(size_t turn, size_t count) {
    size_t odd = count / 2;
    return turn < odd ? 2 * (odd - turn) - 1 : 2 * (turn - odd);
}

inline uint3 coordinates(size_t rank, dim3 size) {
    return {unsigned(rank % size.x), unsigned(rank / size.x % size.y), unsigned(rank / size.x / size.y)};
}

struct Copy {
    void* to;
    const void* from;
    // What the source held when the copy started. A GPU may read it at any time from then to the wait.
    std::vector<char> first;
};

struct Place {
    unsigned rank;
    uint3 index;
};

enum Wait { BLOCK_BARRIER, GRID_BARRIER, WARP_OPERATION };

struct Thread {
    Fiber fiber;
    Place place;
    std::vector<Copy> copies;
    // While it sleeps: for what, where, and its part in a warp operation.
    Wait wait;
    int line;
    Exchange part;
    unsigned result;
};

// A block whose threads all wait for the rest of the grid.
struct ParkedBlock {
    uint3 index;
    std::vector<Thread*> threads;
    std::vector<char> shared;
};

struct Barrier {
    unsigned arrived, votes;
    int line;
};

inline const Entry* kernel;
inline void* const* arguments;
inline SharedMemory shared;
// A block's threads in the order in which they run.
inline std::vector<Place> order;
inline std::vector<Thread*> idle;

// The block that is running. The last of `ready` goes first, so a warp races ahead of the others.
inline unsigned started, exited;
inline Barrier block_barrier, grid_barrier;
inline Thread* sleeping[MAX_THREADS];
inline std::vector<Thread*> ready;
inline Thread* current;

inline void order_threads() {
    unsigned threads = blockDim.x * blockDim.y * blockDim.z, warps = (threads + WARP - 1) / WARP;
    order.clear();
    for (unsigned turn = 0; turn < warps * WARP; ++turn) {
        unsigned rank = scrambled(turn / WARP, warps) * WARP + scrambled(turn % WARP, WARP);
        if (rank < threads) order.push_back({rank, coordinates(rank, blockDim)});
    }
}

inline void fiber_body() {
    for (Thread& self = *current;;) {
        while (ready.empty() && started < order.size()) {
            self.place = order[started++];
            threadIdx = self.place.index;
            self.copies.clear();
            kernel->run(arguments);
            ++exited;
        }
        idle.push_back(&self);
        self.fiber.yield();
    }
}

inline Thread& fall_asleep(Wait wait, int line) {
    current->wait = wait;
    current->line = line;
    return *(sleeping[current->place.rank] = current);
}

inline void wake(unsigned rank, unsigned result, std::vector<Thread*>& into) {
    sleeping[rank]->result = result;
    into.push_back(sleeping[rank]);
    sleeping[rank] = nullptr;
}

inline void wake_all(unsigned result, std::vector<Thread*>& into) {
    for (size_t turn = order.size(); turn-- > 0;) wake(order[turn].rank, result, into);
}

inline void arrive(Barrier& barrier, int line) {
    if (barrier.arrived++ > 0 && barrier.line != line) {
        fault(FAILED, "divergent barrier: threads wait on line %d and on line %d", barrier.line, line);
    }
    barrier.line = line;
}

[[noreturn]] inline void report_divergence() {
    Thread** stuck = sleeping;
    while (!*stuck) ++stuck;
    const char* names[] = {"block barrier", "grid barrier", "warp operation"};
    threadIdx = (*stuck)->place.index;
    fault(FAILED, "divergent %s on line %d: the other threads wait elsewhere or have exited (%u of %zu)",
          names[(*stuck)->wait], (*stuck)->line, exited, order.size());
}

// Runs the block until all its threads have exited, or all wait for the grid and it is parked.
inline void run_block(std::vector<ParkedBlock>& parked) {
    exited = 0;
    in_thread = true;
    while (!ready.empty() || started < order.size()) {
        if (ready.empty() && idle.empty()) idle.push_back(new Thread());
        std::vector<Thread*>& from = ready.empty() ? idle : ready;
        current = from.back();
        from.pop_back();
        threadIdx = current->place.index;
        current->fiber.resume(fiber_body);
    }
    if (grid_barrier.arrived == order.size()) {
        ParkedBlock& block = parked.emplace_back();
        block.index = blockIdx;
        wake_all(0, block.threads);
        shared.save(block.shared);
        grid_barrier.arrived = 0;
    } else if (exited < order.size()) {
        report_divergence();
    }
    in_thread = false;
}

inline void check_grid_barrier(const std::vector<ParkedBlock>& parked, size_t blocks) {
    int line = parked[0].threads[0]->line;
    size_t there = 0;
    for (const ParkedBlock& block : parked) there += block.threads[0]->line == line;
    if (there < blocks) {
        fault(FAILED, "divergent grid barrier on line %d: only %zu of %zu blocks reach it", line, there, blocks);
    }
}

// The launch's sizes and the variables `kernel`, `arguments` and `shared` are set.
inline void run_grid() {
    size_t blocks = size_t(gridDim.x) * gridDim.y * gridDim.z;
    std::vector<ParkedBlock> parked, resuming;
    order_threads();
    for (size_t turn = 0; turn < blocks; ++turn) {
        blockIdx = coordinates(scrambled(turn, blocks), gridDim);
        started = 0;
        shared.poison();
        run_block(parked);
    }
    while (!parked.empty()) {
        check_grid_barrier(parked, blocks);
        resuming.clear();
        resuming.swap(parked);
        for (ParkedBlock& block : resuming) {
            blockIdx = block.index;
            shared.restore(block.shared);
            ready.swap(block.threads);
            run_block(parked);
        }
    }
}

// All lanes in `present` have arrived: moves their values and wakes them.
inline void complete_exchange(unsigned first, unsigned present) {
    char values[WARP][MAX_SHUFFLE_BYTES];
    unsigned ballot = 0;
    memset(values, POISON, sizeof values);
    for (unsigned lane = 0; lane < WARP; ++lane) {
        if (!(present >> lane & 1)) continue;
        const Exchange& part = sleeping[first + lane]->part;
        if (part.bytes > 0) memcpy(values[lane], part.value, part.bytes);
        ballot |= unsigned(part.predicate) << lane;
    }
    for (unsigned turn = WARP; turn-- > 0;) {
        unsigned lane = scrambled(turn, WARP);
        if (!(present >> lane & 1)) continue;
        const Exchange& part = sleeping[first + lane]->part;
        if (part.bytes > 0) memcpy(part.value, values[part.source], part.bytes);
        wake(first + lane, ballot, ready);
    }
}

}  // namespace scheduler

unsigned emulator::sync_block(bool predicate, int line) {
    using namespace scheduler;
    arrive(block_barrier, line);
    block_barrier.votes += predicate;
    Thread& self = fall_asleep(BLOCK_BARRIER, line);
    if (block_barrier.arrived == order.size()) {
        wake_all(block_barrier.votes, ready);
        block_barrier = {};
    }
    self.fiber.yield();
    return self.result;
}

void emulator::sync_grid(int line) {
    using namespace scheduler;
    if (!cooperative) fault(FAILED, "the grid sync on line %d needs a cooperative launch", line);
    arrive(grid_barrier, line);
    fall_asleep(GRID_BARRIER, line).fiber.yield();
}

unsigned emulator::exchange(const Exchange& part, int line) {
    using namespace scheduler;
    unsigned lane = current->place.rank % WARP, first = current->place.rank - lane;
    if (!(part.mask >> lane & 1)) fault(FAILED, "the mask on line %d leaves out its own lane", line);
    Thread& self = fall_asleep(WARP_OPERATION, line);
    self.part = part;

    // A short last warp does not wait for the lanes that it lacks.
    unsigned lanes = order.size() - first;
    unsigned present = lanes < WARP ? part.mask & ((1u << lanes) - 1) : part.mask;
    bool all_here = true;
    for (unsigned rest = present; rest != 0 && all_here; rest &= rest - 1) {
        const Thread* other = sleeping[first + __builtin_ctz(rest)];
        all_here = other && other->wait == WARP_OPERATION && other->part.mask == part.mask &&
                   other->part.bytes == part.bytes;
    }
    if (all_here) complete_exchange(first, present);
    self.fiber.yield();
    return self.result;
}

void emulator::copy_later(void* to, const void* from, size_t bytes, int line) {
    using namespace scheduler;
    char* start = static_cast<char*>(to);
    if (shared.fixed.start <= start && start <= shared.fixed.end() && start + bytes > shared.fixed.end()) {
        fault(ILLEGAL_ADDRESS, "the memcpy_async on line %d runs past the end of shared memory", line);
    }
    const char* source = static_cast<const char*>(from);
    current->copies.push_back({to, from, {source, source + bytes}});
    memset(to, POISON, bytes);
}

void emulator::finish_copies(unsigned newest_to_leave) {
    std::vector<scheduler::Copy>& copies = scheduler::current->copies;
    for (; copies.size() > newest_to_leave; copies.erase(copies.begin())) {
        const auto& [to, from, first] = copies[0];
        if (!first.empty() && memcmp(from, first.data(), first.size()) == 0) memcpy(to, from, first.size());
    }
}
