// Lets a C++ compiler build the kernels for the CPU. Threads run one after another, which is faithful because no
// kernel uses shared memory or a barrier.

#define __device__
#define __global__

struct Index { unsigned x; };
static Index blockIdx, blockDim, threadIdx;

static inline float __uint_as_float(unsigned bits) {
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

static inline unsigned __float_as_uint(float value) {
    unsigned bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

// Makes the next call of a kernel run as this thread.
extern "C" void select_thread(unsigned block, unsigned threads_in_block, unsigned thread) {
    blockIdx.x = block;
    blockDim.x = threads_in_block;
    threadIdx.x = thread;
}
