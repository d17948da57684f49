// Launches, shared memory and the threads of a block, as block.cpp and launch.cpp offer them.
enum cudaError_t {
    cudaSuccess = 0,
    cudaErrorInvalidValue = 1,
    cudaErrorMemoryAllocation = 2,
    cudaErrorInvalidConfiguration = 9,
    cudaErrorInvalidDevice = 101,
    cudaErrorNotReady = 600,
    cudaErrorLaunchOutOfResources = 701,
    cudaErrorPeerAccessAlreadyEnabled = 704,
    cudaErrorLaunchFailure = 719,
    cudaErrorNotSupported = 801,
    cudaErrorUnknown = 999,
};
typedef cudaError_t cudaError;
typedef struct CUstream_st *cudaStream_t;

namespace convict {

// An output that is probed, and how far through the whole output it is, from 0 to 1.
struct Probe {
    const unsigned char *address;
    double place;
};

// What convict and the shim tell each other. Mirrors `Control` in shim/mod.rs.
struct Control {
    int64_t poison = POISON;
    const Probe *probes = nullptr;
    int64_t probe_count = 0, element_size = 0;
    int64_t has_skipped = 0, may_be_partial = 0;
    int64_t pending_error = cudaSuccess;
    const char *reason = nullptr;
};
inline Control control;

cudaError_t refuse(cudaError_t error, const char *reason, Line line);

// Returns how many threads of the block gave a true `vote`, and how many there were.
uint2 barrier(bool vote);

// The whole warp's part in an exchange, as one thread sees it.
struct Exchange {
    unsigned present;
    int lane;
};
Exchange exchange(unsigned mask, uint64_t value);
// What `lane` gave to the last exchange.
uint64_t offer_of(int lane);

void fence();
// An atomic operation is about to read and write there.
void begin_atomic(const void *address, size_t size);
void end_atomic();

// translate.rs starts each kernel with `if (!is_admitted && !admit(its line, its launch bounds)) return;`.
inline bool is_admitted;
bool admit(Line line, long most_threads = 1024, long = 0, long = 0);

// It puts a call of this after each __shared__ declaration.
bool claim(const char *name, const volatile void *start, size_t size, Line line = {});

// It turns `extern __shared__ T name[]` into `T (*const name) = convict::DynamicShared()`.
struct DynamicShared {
    void *start;
    DynamicShared();
    template <typename T> operator T *() const { return (T *)start; }
};

struct Launch {
    Line line;
    dim3 grid, size;
    size_t shared;
    cudaError_t run(void (*body)(void *), void *context) const;
};

// The code that hands a kernel its arguments is no device code.
#define CONVICT_UNCHECKED no_sanitize("thread", "alignment")

template <typename Body> __attribute__((CONVICT_UNCHECKED)) void call(void *body) { (*(Body *)body)(); }

// It turns `kernel<<<a, b>>>(x, y)` into `launch({}, a lambda that calls the kernel, a, b)(x, y)`.
template <typename Kernel> auto launch(Line line, Kernel kernel, dim3 grid, dim3 size, size_t shared = 0, cudaStream_t = nullptr) {
    return [=](auto... arguments) {
        auto body = [&]() __attribute__((CONVICT_UNCHECKED)) { kernel(arguments...); };
        return Launch{line, grid, size, shared}.run(call<decltype(body)>, &body);
    };
}

// One of the problem's tensors. Mirrors `Lent` in shim/mod.rs.
struct Lent {
    const char *name;
    void *start;
    size_t size;
    int64_t is_output;
};

}  // namespace convict

// A checked build takes the tensors for device memory between these two calls. The second describes the first read of
// memory that nothing had written, if there was one.
extern "C" __attribute__((visibility("default"))) void convict_lend(const convict::Lent *tensors, size_t count);
extern "C" __attribute__((visibility("default"))) const char *convict_take_back();
