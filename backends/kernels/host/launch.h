// Launches: CUDA's limits, shared memory, and the choice of the blocks that run.
enum cudaError_t {
    cudaSuccess = 0,
    cudaErrorInvalidValue = 1,
    cudaErrorMemoryAllocation = 2,
    cudaErrorInvalidConfiguration = 9,
    cudaErrorNotSupported = 801,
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
    int64_t in_reverse = getenv("CONVICT_REVERSE_THREADS") != nullptr;
    const Probe *probes = nullptr;
    int64_t probe_count = 0, element_size = 0;
    int64_t has_skipped = 0, has_shared = 0;
    int64_t pending_error = cudaSuccess;
    const char *reason = nullptr;
};
inline Control control;

inline cudaError_t refuse(cudaError_t error, const char *reason) {
    control.pending_error = error, control.reason = reason;
    return error;
}

// What a block gets without asking for more. Unless it has asked, a kernel with more does not build or launch.
constexpr size_t SHARED_LIMIT = 48 << 10;

struct Region {
    void *start;
    size_t size;
};
inline std::vector<Region> shared_of_files, shared_of_block;
inline size_t static_shared_size, dynamic_shared_size, dynamic_shared_limit = SHARED_LIMIT;
inline void *dynamic_shared;

// Poisons a __shared__ variable when a block first comes to it.
inline void claim(Region region) {
    if (!block.is_running()) return shared_of_files.push_back(region);
    for (const Region &claimed : shared_of_block) {
        if (claimed.start == region.start) return;
    }
    shared_of_block.push_back(region);
    memset(region.start, POISON, region.size);
    control.has_shared = 1, static_shared_size += region.size;
    if (static_shared_size > SHARED_LIMIT || static_shared_size + dynamic_shared_size > dynamic_shared_limit) {
        refuse(cudaErrorInvalidValue, "a block has more shared memory than CUDA allows");
    }
}

// translate.rs puts a call of this after each __shared__ declaration.
template <typename... T> bool share(T &...variables) {
    (claim({(void *)&variables, sizeof variables}), ...);
    return true;
}

// It turns `extern __shared__ T name[]` into `T (*const name) = convict::DynamicShared()`.
constexpr size_t MOST_DYNAMIC_SHARED = 227 << 10;
struct DynamicShared {
    DynamicShared() {
        if (!dynamic_shared) dynamic_shared = aligned_alloc(1024, MOST_DYNAMIC_SHARED + 1024);
    }
    template <typename T> operator T *() const { return (T *)dynamic_shared; }
};

extern "C" __attribute__((weak)) void __asan_poison_memory_region(void const volatile *, size_t);
extern "C" __attribute__((weak)) void __asan_unpoison_memory_region(void const volatile *, size_t);

class Launch {
  public:
    Launch(dim3 grid, dim3 size, size_t shared) : grid(grid), size(size), shared(shared) {}

    cudaError_t run(void (*body)(void *), void *context) const {
        if (block.is_running()) fail("the host shim lacks launches from inside a kernel");
        if (const char *reason = objection()) return refuse(cudaErrorInvalidConfiguration, reason);
        if (shared > dynamic_shared_limit) return refuse(cudaErrorInvalidValue, "a launch asks for more shared memory than CUDA allows");
        gridDim = grid, blockDim = size;
        reserve_dynamic_shared();
        const auto run_block = [&](uint64_t nth) {
            blockIdx = {(unsigned)(nth % grid.x), (unsigned)(nth / grid.x % grid.y), (unsigned)(nth / grid.x / grid.y)};
            poison_shared();
            block.run(body, context, control.in_reverse);
        };
        const uint64_t blocks = (uint64_t)grid.x * grid.y * grid.z;
        if (control.probe_count && blocks > FEW_BLOCKS && blocks < MOST_BLOCKS) run_behind_probes(blocks, run_block);
        else for (uint64_t nth = 0; nth < blocks; nth++) run_block(control.in_reverse ? blocks - 1 - nth : nth);
        return cudaSuccess;
    }

  private:
    static constexpr uint64_t FEW_BLOCKS = 256, MOST_BLOCKS = 1ull << 34;
    dim3 grid, size;
    size_t shared;

    const char *objection() const {
        if (!grid.x || !grid.y || !grid.z || !size.x || !size.y || !size.z) return "a launch has an empty grid or block";
        if (grid.x > 0x7fffffff) return "a launch has more blocks along x than CUDA allows";
        if (grid.y > 65535 || grid.z > 65535) return "a launch has more blocks along y or z than CUDA allows";
        const bool fits = size.x <= 1024 && size.y <= 1024 && size.z <= 64 && size.x * size.y * size.z <= 1024;
        return fits ? nullptr : "a launch has more threads in a block than CUDA allows";
    }

    void reserve_dynamic_shared() const {
        dynamic_shared_size = shared, control.has_shared |= shared > 0;
        if (shared) DynamicShared();
        if (!dynamic_shared) return;
        if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(dynamic_shared, MOST_DYNAMIC_SHARED + 1024);
        memset((char *)dynamic_shared + shared, POISON, 1024);
        if (__asan_poison_memory_region) __asan_poison_memory_region((char *)dynamic_shared + shared, MOST_DYNAMIC_SHARED + 1024 - shared);
    }

    void poison_shared() const {
        shared_of_block.clear(), static_shared_size = 0;
        for (const Region &region : shared_of_files) memset(region.start, POISON, region.size), control.has_shared = 1;
        if (shared) memset(dynamic_shared, POISON, shared);
    }

    // Nothing says which block writes an output. So for each probe, blocks run outwards from the one that is as far
    // through the grid, until the probe changes. A launch that does not write it runs whole.
    template <typename Run> static void run_behind_probes(uint64_t blocks, Run run_block) {
        const auto read = [](const Probe &probe) {
            uint64_t bits = 0;
            return memcpy(&bits, probe.address, control.element_size), bits;
        };
        std::vector<uint64_t> before;
        for (int64_t nth = 0; nth < control.probe_count; nth++) before.push_back(read(control.probes[nth]));
        std::vector<bool> has_run(blocks);
        uint64_t left = blocks;
        const auto run_once = [&](uint64_t nth) {
            if (nth < blocks && !has_run[nth]) has_run[nth] = true, left--, run_block(nth);
        };
        run_once(0), run_once(blocks - 1);
        for (int64_t nth = 0; nth < control.probe_count; nth++) {
            const uint64_t guess = (uint64_t)(control.probes[nth].place * (double)blocks);
            for (uint64_t distance = 0; left && read(control.probes[nth]) == before[nth]; distance++) {
                run_once(guess + distance);
                if (distance <= guess) run_once(guess - distance);
            }
        }
        control.has_skipped |= left > 0;
    }
};

// translate.rs turns `kernel<<<a, b>>>(x, y)` into `launch(a lambda that calls the kernel, a, b)(x, y)`.
template <typename Kernel> auto launch(Kernel kernel, dim3 grid, dim3 size, size_t shared = 0, cudaStream_t = nullptr) {
    return [=](auto... arguments) {
        auto body = [&] { kernel(arguments...); };
        return Launch(grid, size, shared).run([](void *context) { (*(decltype(body) *)context)(); }, &body);
    };
}

}  // namespace convict

extern "C" __attribute__((weak, visibility("default"))) convict::Control *convict_control() { return &convict::control; }
