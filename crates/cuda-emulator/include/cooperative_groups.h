// Cooperative groups: the grid, the block, and tiles of up to one warp.
#pragma once

namespace cooperative_groups {

struct grid_group {
    bool is_valid() const { return emulator::cooperative; }
    void sync(EMULATOR_LINE) const { emulator::sync_grid(line); }

    static dim3 dim_blocks() { return gridDim; }
    static dim3 group_dim() { return gridDim; }
    static dim3 block_index() { return blockIdx; }
    static dim3 dim_threads() { return {gridDim.x * blockDim.x, gridDim.y * blockDim.y, gridDim.z * blockDim.z}; }
    static dim3 thread_index() {
        return {blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y,
                blockIdx.z * blockDim.z + threadIdx.z};
    }

    static unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
    static unsigned long long block_rank() {
        return (1ull * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    static unsigned long long num_threads() { return num_blocks() * emulator::threads_in_block(); }
    static unsigned long long size() { return num_threads(); }
    static unsigned long long thread_rank() {
        return block_rank() * emulator::threads_in_block() + emulator::rank_in_block();
    }
};

struct thread_block {
    static void sync(EMULATOR_LINE) { __syncthreads(line); }

    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 dim_threads() { return blockDim; }
    static dim3 group_dim() { return blockDim; }

    static unsigned num_threads() { return emulator::threads_in_block(); }
    static unsigned size() { return num_threads(); }
    static unsigned thread_rank() { return emulator::rank_in_block(); }
};

template <unsigned Size, class Parent = void> class thread_block_tile {
    static_assert(Size > 0 && Size <= warpSize && (Size & (Size - 1)) == 0,
                  "the emulator has tiles of 1, 2, 4, 8, 16 and 32 threads");

    unsigned rank_in_parent_, count_in_parent_;

    static unsigned first_lane() { return emulator::lane() / Size * Size; }
    static unsigned mask() { return ~0u >> (warpSize - Size) << first_lane(); }

public:
    thread_block_tile(unsigned rank, unsigned count) : rank_in_parent_(rank), count_in_parent_(count) {}
    template <class Other>
    thread_block_tile(const thread_block_tile<Size, Other>& tile)
        : thread_block_tile(tile.meta_group_rank(), tile.meta_group_size()) {}

    static void sync(EMULATOR_LINE) { __syncwarp(mask(), line); }

    static constexpr unsigned num_threads() { return Size; }
    static constexpr unsigned size() { return Size; }
    static unsigned thread_rank() { return emulator::lane() % Size; }
    unsigned meta_group_rank() const { return rank_in_parent_; }
    unsigned meta_group_size() const { return count_in_parent_; }

    template <class T> T shfl(T value, int source, EMULATOR_LINE) const {
        return __shfl_sync(mask(), value, source, Size, line);
    }
    template <class T> T shfl_up(T value, unsigned delta, EMULATOR_LINE) const {
        return __shfl_up_sync(mask(), value, delta, Size, line);
    }
    template <class T> T shfl_down(T value, unsigned delta, EMULATOR_LINE) const {
        return __shfl_down_sync(mask(), value, delta, Size, line);
    }
    template <class T> T shfl_xor(T value, unsigned flip, EMULATOR_LINE) const {
        return __shfl_xor_sync(mask(), value, flip, Size, line);
    }

    int any(int yes, EMULATOR_LINE) const { return __any_sync(mask(), yes, line); }
    int all(int yes, EMULATOR_LINE) const { return __all_sync(mask(), yes, line); }
    unsigned ballot(int yes, EMULATOR_LINE) const { return __ballot_sync(mask(), yes, line) >> first_lane(); }
};

inline grid_group this_grid() { return {}; }
inline thread_block this_thread_block() { return {}; }

template <unsigned Size, class Parent> thread_block_tile<Size, Parent> tiled_partition(const Parent& parent, EMULATOR_LINE) {
    if (parent.size() % Size != 0) {
        emulator::fault(emulator::FAILED, "line %d: tiles of %u do not divide %u threads", line, Size, parent.size());
    }
    return {parent.thread_rank() / Size, parent.size() / Size};
}

inline thread_block_tile<1> this_thread() { return {0, 1}; }

template <class Group> void sync(const Group& group, EMULATOR_LINE) { group.sync(line); }

}  // namespace cooperative_groups
