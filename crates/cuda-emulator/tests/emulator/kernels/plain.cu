// Kernels that need no header. A parameter `bug` plants a bug when it is not zero.

struct Affine {
    float scale;
    double shift;
};

extern "C" __global__ void affine(double* __restrict__ y, char count, Affine f, const float* __restrict__ x) {
    if (threadIdx.x < count) y[threadIdx.x] = f.scale * x[threadIdx.x] + f.shift;
}

extern "C" __global__ void __launch_bounds__(2 * 64) increment(int* x) {
    x[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

extern "C" __global__ void arithmetic(double* out, const double* x) {
    out[0] = x[0] * x[1] + x[2];
    out[1] = fma(x[0], x[1], x[2]);
    out[2] = sqrt(x[0]);
    out[3] = sqrt(float(x[3]));
    out[4] = fmin(x[4], -x[4]);
    out[5] = fmax(__longlong_as_double(-1), x[2]);
    out[6] = __float_as_uint(float(x[2]));
    out[7] = __double2int_rz(x[3] * 1e20);
    out[8] = copysign(floor(exp(x[3])), x[2]);
    out[9] = pow(x[3], 10.0) + __popc(0xF0u) + __clz(1);
}

extern "C" __global__ void atomics(long long* out, double* sum) {
    long long i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned long long* bits = reinterpret_cast<unsigned long long*>(out);
    atomicAdd(sum, 0.5);
    atomicAdd(&bits[0], i);
    atomicMin(&out[1], -i);
    atomicMax(&out[2], i);
    atomicOr(&bits[3], 1ull << i % 8);
    atomicXor(&bits[4], i + 1);
    if (atomicCAS(&bits[5], 0, 7) == 0) atomicAdd(&bits[6], 1);
}

// Each thread takes the value of thread `source`, or, if that is negative, of the one so far behind.
extern "C" __global__ void pass_in_block(int* out, long long source, long long bug) {
    __shared__ __align__(16) int slots[96];
    slots[threadIdx.x] = blockIdx.x * 96 + threadIdx.x;
    if (!bug) __syncthreads();
    out[blockIdx.x * 96 + threadIdx.x] = slots[source >= 0 ? source : (threadIdx.x + 96 + source) % 96];
}

extern "C" __global__ void reverse(double* out, long long count) {
    extern __shared__ __align__(128) unsigned char bytes[];
    __shared__ double bias[4];
    double* values = reinterpret_cast<double*>(bytes);
    if (threadIdx.x < 4) bias[threadIdx.x] = 0.5;
    for (long long i = threadIdx.x; i < count; i += blockDim.x) values[i] = i;
    __syncthreads();
    for (long long i = threadIdx.x; i < count; i += blockDim.x) out[i] = values[count - 1 - i] + bias[i % 4];
}

extern "C" __global__ void count_and_sum(int* out) {
    int sum = threadIdx.x;
    for (int delta = 16; delta > 0; delta /= 2) sum += __shfl_down_sync(0xffffffff, sum, delta);
    int thirds = __syncthreads_count(threadIdx.x % 3 == 0);
    if (threadIdx.x % 32 == 0) out[threadIdx.x / 32] = 1000 * sum + thirds;
}
