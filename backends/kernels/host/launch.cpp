// Launches: CUDA's limits, shared memory, the choice of the blocks that run, and device memory.
extern "C" __attribute__((weak)) void __asan_poison_memory_region(void const volatile *, size_t);
extern "C" __attribute__((weak)) void __asan_unpoison_memory_region(void const volatile *, size_t);

namespace convict {

cudaError_t refuse(cudaError_t error, const char *reason, Line line) {
    static std::string text;
    text = format("%s (line %d of %s)", reason, line.number, base_name(line.file));
    control.pending_error = error, control.reason = text.c_str();
    return error;
}

// What a block gets without asking for more, and what an H100 gives to one that asks.
constexpr size_t SHARED_LIMIT = 48 << 10, MOST_SHARED = 227 << 10, SHARED_SLACK = 1024;
constexpr uint64_t FEW_BLOCKS = 256, MOST_BLOCKS = 1ull << 34;

struct Span {
    const volatile void *start;
    size_t size;
};

// Made on first use, since a file's own __shared__ variables may be claimed before this file is initialised.
std::vector<Span> &shared_of_files() {
    static std::vector<Span> all;
    return all;
}

std::vector<Span> shared_of_block;
// The dynamic shared memory that each kernel has opted in to.
std::map<const void *, size_t> opted_in;
const Launch *running_launch;
size_t static_shared_size, shared_limit;
bool is_refused;

bool turn_down(cudaError_t error, const char *reason, Line line) { return refuse(error, reason, line), is_refused = true, false; }

bool admit(Line line, long most_threads, long, long) {
    if (!block.is_running()) fail("a kernel is called without a launch");
    if (is_refused) return false;
    const auto own = opted_in.empty() ? opted_in.end() : opted_in.find(_Unwind_FindEnclosingFunction(__builtin_return_address(0)));
    const size_t dynamic_limit = own == opted_in.end() ? SHARED_LIMIT : own->second;
    shared_limit = own == opted_in.end() ? SHARED_LIMIT : MOST_SHARED;
    if (blockDim.x * blockDim.y * blockDim.z > most_threads) {
        return turn_down(cudaErrorLaunchOutOfResources, "a launch has more threads in a block than the kernel's __launch_bounds__", line);
    }
    if (running_launch->shared > dynamic_limit) {
        return turn_down(cudaErrorInvalidValue, "a launch asks for more shared memory than its kernel has opted in to", running_launch->line);
    }
    // A checked build hears from every thread.
    return check::enter(), is_admitted = !IS_CHECKED, true;
}

// Poisons a __shared__ variable when a block first comes to it.
bool claim(const char *name, const volatile void *start, size_t size, Line line) {
    check::declared();
    std::vector<Span> &claimed = block.is_running() ? shared_of_block : shared_of_files();
    for (const Span &span : claimed) {
        if (span.start == start) return true;
    }
    claimed.push_back({start, size});
    memset((void *)start, control.poison, size);
    check::add(Kind::Shared, name, start, size);
    static_shared_size += size;
    if (block.is_running() && (static_shared_size > SHARED_LIMIT || static_shared_size + running_launch->shared > shared_limit)) {
        refuse(cudaErrorInvalidValue, "a block has more shared memory than CUDA allows", line);
    }
    return true;
}

char *dynamic_shared() {
    static char *const start = (char *)aligned_alloc(1024, MOST_SHARED + SHARED_SLACK);
    return start;
}

DynamicShared::DynamicShared() : start(dynamic_shared()) {}

void reserve_dynamic_shared(size_t size) {
    if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(dynamic_shared(), MOST_SHARED + SHARED_SLACK);
    memset(dynamic_shared() + size, control.poison, SHARED_SLACK);
    if (__asan_poison_memory_region) __asan_poison_memory_region(dynamic_shared() + size, MOST_SHARED + SHARED_SLACK - size);
    check::remove(dynamic_shared());
    check::add(Kind::Shared, "extern __shared__", dynamic_shared(), size);
}

const char *objection(dim3 grid, dim3 size) {
    if (!grid.x || !grid.y || !grid.z || !size.x || !size.y || !size.z) return "a launch has an empty grid or block";
    if (grid.x > 0x7fffffff) return "a launch has more blocks along x than CUDA allows";
    if (grid.y > 65535 || grid.z > 65535) return "a launch has more blocks along y or z than CUDA allows";
    const bool fits = size.x <= 1024 && size.y <= 1024 && size.z <= 64 && size.x * size.y * size.z <= 1024;
    return fits ? nullptr : "a launch has more threads in a block than CUDA allows";
}

// Nothing says which block writes an output. So for each probe, blocks run outwards from the one that is as far
// through the grid, until the probe changes. A launch that does not write it runs whole.
template <typename Run> void run_behind_probes(uint64_t blocks, Run run_block) {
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
        for (uint64_t distance = 0; left && !is_refused && read(control.probes[nth]) == before[nth]; distance++) {
            run_once(guess + distance);
            if (distance <= guess) run_once(guess - distance);
        }
    }
    control.has_skipped |= left > 0;
}

// In a large case, a launch that has to run whole is given up if it would take longer than this.
constexpr double LONGEST_SECONDS = 30;

double seconds() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void give_up_if_slow(double elapsed, double share, Line line) {
    if (elapsed < 1 || elapsed / share < LONGEST_SECONDS) return;
    fprintf(stderr, "\nCUDA check is too slow: the launch at %s:%d would take over %.0f s on the CPU\n", base_name(line.file), line.number, LONGEST_SECONDS);
    _exit(2);
}

cudaError_t Launch::run(void (*body)(void *), void *context) const {
    if (block.is_running()) lack("launches from inside a kernel");
    if (const char *reason = objection(grid, size)) return refuse(cudaErrorInvalidConfiguration, reason, line);
    if (shared > MOST_SHARED) return refuse(cudaErrorInvalidValue, "a launch asks for more shared memory than CUDA allows", line);
    gridDim = grid, blockDim = size, running_launch = this, is_admitted = is_refused = false;
    // This launch may read what the blocks that were skipped would have written.
    control.may_be_partial |= control.has_skipped;
    reserve_dynamic_shared(shared);
    check::begin_launch();
    const uint64_t blocks = (uint64_t)grid.x * grid.y * grid.z;
    const double start = seconds();
    double done = 0;
    const auto run_block = [&](uint64_t nth) {
        blockIdx = {(unsigned)(nth % grid.x), (unsigned)(nth / grid.x % grid.y), (unsigned)(nth / grid.x / grid.y)};
        shared_of_block.clear(), static_shared_size = 0;
        for (const Span &span : shared_of_files()) memset((void *)span.start, control.poison, span.size);
        memset(dynamic_shared(), control.poison, shared);
        block.run(body, context);
        if (control.probe_count) give_up_if_slow(seconds() - start, ++done / blocks, line);
    };
    if (control.probe_count && blocks > FEW_BLOCKS && blocks < MOST_BLOCKS) run_behind_probes(blocks, run_block);
    else for (uint64_t nth = 0; nth < blocks && !is_refused; nth++) run_block(nth);
    is_admitted = false;
    return is_refused ? (cudaError_t)control.pending_error : cudaSuccess;
}

cudaError_t opt_in(const void *kernel, int bytes, Line line) {
    if ((size_t)bytes > MOST_SHARED) return refuse(cudaErrorInvalidValue, "no GPU has that much shared memory", line);
    return opted_in[kernel] = bytes, cudaSuccess;
}

cudaError_t allocate(void **pointer, size_t size, bool is_for_both, Line line) {
    if (size > 1ull << 48 || posix_memalign(pointer, MARGIN, size + 2 * MARGIN)) return refuse(cudaErrorMemoryAllocation, "out of memory", line);
    *pointer = (char *)*pointer + MARGIN;
    // Poison would make a large block resident.
    memset(*pointer, control.poison, size < 1 << 26 ? size : 0);
    check::add(is_for_both ? Kind::Managed : Kind::Scratch, format("the memory from %s:%d", base_name(line.file), line.number), *pointer, size);
    return cudaSuccess;
}

cudaError_t release(void *memory) { return check::remove(memory), free(memory ? (char *)memory - MARGIN : nullptr), cudaSuccess; }

cudaError_t fill(void *to, int byte, size_t size) { return check::transfer(to, size, true), memset(to, byte, size), cudaSuccess; }

cudaError_t copy(void *to, const void *from, size_t size) {
    check::transfer(from, size, false), check::transfer(to, size, true);
    return memmove(to, from, size), cudaSuccess;
}

}  // namespace convict

extern "C" __attribute__((visibility("default"))) convict::Control *convict_shim() { return &convict::control; }
