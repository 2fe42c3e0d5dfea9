// Kernels that use cooperative groups. A parameter `bug` plants a bug when it is not zero.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/barrier>

namespace cg = cooperative_groups;

static __device__ __forceinline__ unsigned digits(dim3 v) { return 100 * v.z + 10 * v.y + v.x; }

extern "C" __global__ void accessors(unsigned long long* out) {
    cg::grid_group grid = cg::this_grid();
    cg::thread_block block = cg::this_thread_block();
    static_assert(sizeof(grid.thread_rank()) == 8 && sizeof(block.thread_rank()) == 4, "CUDA's types");
    const unsigned long long row[] = {
        grid.is_valid(), grid.block_rank(), grid.num_threads(), grid.size(), grid.num_blocks(),
        digits(grid.dim_blocks()), digits(grid.group_dim()), digits(grid.block_index()),
        block.thread_rank(), block.num_threads(), block.size(), digits(block.group_index()),
        digits(block.thread_index()), digits(block.dim_threads()), digits(block.group_dim()),
    };
    for (int i = 0; i < 15; ++i) out[15 * grid.thread_rank() + i] = row[i];
}

// In each round a block takes the next block's value, plus one. Shared memory keeps its total.
extern "C" __global__ void ring(int* totals, int* slots, long long rounds, long long bug) {
    cg::grid_group grid = cg::this_grid();
    __shared__ int total;
    int value = 1000 * blockIdx.x;
    if (threadIdx.x == 0) total = 0;
    for (int round = 0; round < rounds; ++round) {
        if (threadIdx.x == blockDim.x - 1) slots[blockIdx.x] = value;
        if (bug != 1) grid.sync();
        value = slots[(blockIdx.x + 1) % gridDim.x] + 1;
        if (threadIdx.x == 0) total += value;
        if (bug == 3 && blockIdx.x == 1) return;
        if (bug != 2) cg::sync(grid);
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

template <unsigned Size> __device__ void tile_operations(int* out) {
    cg::thread_block block = cg::this_thread_block();
    cg::thread_block_tile<Size> tile = cg::tiled_partition<Size>(block);
    int x = block.thread_rank() * 37 % 101;
    int* row = out + 14 * block.thread_rank();
    row[0] = tile.thread_rank();
    row[1] = tile.meta_group_rank();
    row[2] = tile.meta_group_size();
    row[3] = tile.shfl(x, 3);
    row[4] = tile.shfl_up(x, 2);
    row[5] = tile.shfl_down(double(x), 1);
    row[6] = tile.shfl_xor(x, Size / 2);
    row[7] = tile.any(x > 95);
    row[8] = tile.all(x > 5);
    row[9] = tile.ballot(x % 2);
    row[10] = cg::reduce(tile, x, cg::plus<int>());
    row[11] = cg::reduce(tile, x, cg::greater<int>());
    row[12] = cg::inclusive_scan(tile, x, cg::less<int>());
    row[13] = cg::exclusive_scan(tile, x);
}

extern "C" __global__ void tiles(int* out, long long size) {
    if (size == 1) tile_operations<1>(out);
    if (size == 8) tile_operations<8>(out);
    if (size == 32) tile_operations<32>(out);
}

extern "C" __global__ void pass_in_tile(int* out, long long bug) {
    auto tile = cg::tiled_partition<4>(cg::this_thread_block());
    __shared__ int slots[64];
    slots[threadIdx.x] = threadIdx.x;
    if (!bug) tile.sync();
    out[threadIdx.x] = slots[threadIdx.x ^ 1];
}

extern "C" __global__ void block_sum(int* out, long long bug) {
    cg::thread_block block = cg::this_thread_block();
    auto warp = cg::tiled_partition<32>(block);
    __shared__ int partial[4];
    int sum = cg::reduce(warp, int(block.thread_rank()), cg::plus<int>());
    if (warp.thread_rank() == 0) partial[warp.meta_group_rank()] = sum;
    if (!bug) block.sync();
    if (block.thread_rank() == 0) *out = partial[0] + partial[1] + partial[2] + partial[3];
}

// Reverses each chunk of 32 values while the next one loads.
extern "C" __global__ void pipeline(float* out, const float* in, long long chunks, long long bug) {
    cg::thread_block block = cg::this_thread_block();
    __shared__ __align__(16) float stage[2][32];
    cg::memcpy_async(block, stage[0], in, cuda::aligned_size_t<16>(sizeof stage[0]));
    for (int chunk = 0; chunk < chunks; ++chunk) {
        size_t bytes = chunk + 1 < chunks ? sizeof stage[0] : 0;
        cg::memcpy_async(block, stage[(chunk + 1) % 2], in + 32 * (chunk + 1), bytes);
        if (bug == 1) {
            block.sync();
        } else if (bug == 2) {
            cg::wait_prior<2>(block);
        } else {
            cg::wait_prior<1>(block);
        }
        out[32 * chunk + threadIdx.x] = stage[chunk % 2][31 - threadIdx.x];
        if (bug != 3) block.sync();
    }
    cg::wait(block);
}

extern "C" __global__ void copy_in_tiles(float* out, const float* in) {
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    __shared__ float stage[32];
    unsigned first = 8 * tile.meta_group_rank();
    cg::memcpy_async(tile, stage + first, 8, in + first, 100);
    cg::wait(tile);
    out[threadIdx.x] = stage[threadIdx.x ^ 7];
}
