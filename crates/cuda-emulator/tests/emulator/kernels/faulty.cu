// Kernels that go wrong at or past some value of their last parameter.

extern "C" __global__ void store(float* x, long long index) { x[index] = 1; }

extern "C" __global__ void load(float* out, const float* x, long long index) { *out = x[index]; }

extern "C" __global__ void store_at_byte(char* x, long long offset) { *reinterpret_cast<double*>(x + offset) = 1; }

extern "C" __global__ void static_shared(float* out, long long index) {
    __shared__ float slots[8];
    slots[index] = 1;
    *out = slots[0];
}

extern "C" __global__ void dynamic_shared(float* out, long long index) {
    extern __shared__ float slots[];
    slots[index] = 1;
    *out = slots[0];
}

extern "C" __global__ void trap(float*, long long thread) {
    if (threadIdx.x == thread) __trap();
}

extern "C" __global__ void early_exit(float*, long long threads) {
    if (threadIdx.x >= threads) return;
    __syncthreads();
}

extern "C" __global__ void two_barriers(float*, long long threads) {
    if (threadIdx.x < threads) {
        __syncthreads();
    } else {
        __syncthreads();
    }
}

extern "C" __global__ void lonely_shuffle(float* out, long long threads) {
    if (threadIdx.x < threads) *out = __shfl_sync(0xffffffff, 1.0f, 0);
}

extern "C" __global__ void spin(volatile int* flag, long long) {
    while (*flag != 0) {}
}
