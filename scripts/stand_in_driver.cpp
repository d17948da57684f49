// A stand-in for NVIDIA's libcuda, so that the `cuda` backend can be tested with no GPU. It shows that convict calls the
// driver rightly. It does not run the cubins: it runs the source that lies beside each in the cache, on the CPU.
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

namespace {

enum Result { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_IMAGE = 200, INVALID_CONTEXT = 201, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700, NOT_SUPPORTED = 801 };
const std::map<int, const char *> NAMES = {{OUT_OF_MEMORY, "out of memory"}, {ILLEGAL_ADDRESS, "an illegal memory access was encountered"}};
// Below each allocation: as far as an int32 offset reaches back.
constexpr size_t GUARD = 16ul << 30, PAGE = 4096;
const size_t CAPACITY = getenv("STAND_IN_BYTES") ? std::stoul(getenv("STAND_IN_BYTES")) : 80ul << 30;

struct Module {
    std::string cubin;
    void *library;
};
struct Function {
    int (*launch)(void *, unsigned, unsigned, void *);
    void *kernel;
};

int context;
thread_local void *current;
Result sticky;
std::map<char *, size_t> allocations;
size_t allocated;
sigjmp_buf fault;

#define NEEDS_CONTEXT if (!current || sticky) return current ? sticky : INVALID_CONTEXT

bool is_allocated(char *start, size_t size) {
    auto after = allocations.upper_bound(start);
    return after-- != allocations.begin() && start + size <= after->first + after->second;
}

std::string output_of(const std::string &command) {
    char line[4096] = "";
    FILE *pipe = popen(command.c_str(), "r");
    const bool has_line = fgets(line, sizeof line, pipe);
    return pclose(pipe) == 0 && has_line ? std::string(line, strlen(line) - 1) : "";
}

}  // namespace

extern "C" {

Result cuInit(unsigned) { return SUCCESS; }
Result cuGetExportTable(void *, void *) { return NOT_SUPPORTED; }
Result cuGetErrorString(int error, const char **text) { return *text = NAMES.count(error) ? NAMES.at(error) : "an error", SUCCESS; }
Result cuDeviceGet(int *device, int ordinal) { return *device = 0, ordinal ? INVALID_VALUE : SUCCESS; }
Result cuDeviceGetName(char *name, int size, int) { return snprintf(name, size, "a stand-in driver, which is no GPU"), SUCCESS; }
Result cuDeviceGetAttribute(int *value, int attribute, int) {
    constexpr int COMPUTE_CAPABILITY_MAJOR = 75;
    return *value = attribute == COMPUTE_CAPABILITY_MAJOR ? 9 : 0, SUCCESS;
}
Result cuDevicePrimaryCtxRetain(void **primary, int) { return *primary = &context, SUCCESS; }
Result cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
Result cuCtxGetCurrent(void **own) { return *own = current, SUCCESS; }
Result cuCtxSetCurrent(void *own) { return current = own, SUCCESS; }
Result cuCtxSynchronize() { NEEDS_CONTEXT; return SUCCESS; }
Result cuStreamSynchronize(void *) { return cuCtxSynchronize(); }

Result cuMemAlloc_v2(char **address, size_t size) {
    NEEDS_CONTEXT;
    if (size == 0 || allocated + size > CAPACITY) return size ? OUT_OF_MEMORY : INVALID_VALUE;
    char *map = (char *)mmap(nullptr, GUARD + size + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (map == MAP_FAILED || mprotect(map + GUARD, size, PROT_READ | PROT_WRITE)) return OUT_OF_MEMORY;
    madvise(map + GUARD, size, MADV_NOHUGEPAGE);
    memset(*address = map + GUARD, 0x55, std::min(size, PAGE));
    return allocations[*address] = size, allocated += size, SUCCESS;
}
Result cuMemFree_v2(char *address) {
    NEEDS_CONTEXT;
    if (!allocations.count(address)) return INVALID_VALUE;
    munmap(address - GUARD, GUARD + allocations[address] + PAGE);
    return allocated -= allocations[address], allocations.erase(address), SUCCESS;
}
Result cuMemsetD8_v2(char *address, unsigned char byte, size_t size) {
    NEEDS_CONTEXT;
    if (!is_allocated(address, size)) return INVALID_VALUE;
    // Zeros cost no memory.
    if (byte == 0 && allocations.count(address) && allocations[address] == size) madvise(address, size, MADV_DONTNEED);
    else memset(address, byte, size);
    return SUCCESS;
}
Result cuMemcpyHtoD_v2(char *to, const char *from, size_t size) {
    NEEDS_CONTEXT;
    return is_allocated(to, size) ? (memcpy(to, from, size), SUCCESS) : INVALID_VALUE;
}
Result cuMemcpyDtoH_v2(char *to, char *from, size_t size) {
    NEEDS_CONTEXT;
    return is_allocated(from, size) ? (memcpy(to, from, size), SUCCESS) : INVALID_VALUE;
}

// STAND_IN_CUBINS is the cache's folder of them, and STAND_IN_CONVICT the program.
Result cuModuleLoadData(Module **module, const char *image) {
    NEEDS_CONTEXT;
    for (std::filesystem::path path : std::filesystem::directory_iterator(getenv("STAND_IN_CUBINS"))) {
        if (path.extension() != ".cubin") continue;
        const std::string cubin = (std::stringstream() << std::ifstream(path).rdbuf()).str();
        if (!std::equal(cubin.begin(), cubin.end(), image, [](char a, char b) { return a == b; })) continue;
        const std::string source = "\"$STAND_IN_CUBINS\"/" + path.stem().string() + ".cu";
        const std::string library = output_of("\"$STAND_IN_CONVICT\" compile for-host " + source);
        if (!library.empty()) return *module = new Module{cubin, dlopen(library.c_str(), RTLD_NOW)}, SUCCESS;
    }
    return INVALID_IMAGE;
}
Result cuModuleUnload(Module *module) { return delete module, SUCCESS; }
Result cuModuleGetFunction(Function **function, Module *module, const char *name) {
    NEEDS_CONTEXT;
    static std::map<std::pair<Module *, std::string>, Function> functions;
    Function &found = functions[{module, name}];
    if (!found.kernel && module->cubin.find(std::string(".text.") + name + '\0') != std::string::npos) {
        found = {(decltype(Function::launch))dlsym(module->library, "launch_on_host"), dlsym(module->library, name)};
    }
    return *function = &found, found.kernel ? SUCCESS : NOT_FOUND;
}

// As on a GPU, a stray access shows only in the next call, and then in every one.
Result cuLaunchKernel(Function *function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y,
                      unsigned block_z, unsigned shared, void *, void **arguments, void **) {
    NEEDS_CONTEXT;
    if (grid_y * grid_z * block_y * block_z != 1 || shared) return NOT_SUPPORTED;
    struct sigaction own = {}, earlier;
    own.sa_handler = [](int) { siglongjmp(fault, 1); };
    sigaction(SIGSEGV, &own, &earlier);
    volatile Result result = SUCCESS;
    if (sigsetjmp(fault, 1)) sticky = ILLEGAL_ADDRESS;
    else if (function->launch(function->kernel, blocks, threads, arguments[0])) result = INVALID_VALUE;
    sigaction(SIGSEGV, &earlier, nullptr);
    return result;
}

}  // extern "C"
