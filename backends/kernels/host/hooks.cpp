// What block.cpp and launch.cpp tell check.cpp. A build without checks ignores it.
#include <stdarg.h>
#include <sys/mman.h>
#include <unwind.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <vector>

namespace convict {

std::string format(const char *pattern, ...) {
    char text[1024];
    va_list values;
    va_start(values, pattern);
    vsnprintf(text, sizeof text, pattern, values);
    va_end(values);
    return text;
}

const char *base_name(const char *path) { return strrchr(path, '/') ? strrchr(path, '/') + 1 : path; }

// Around each allocation lies this much that is no other's. It is CUDA's alignment too.
constexpr size_t MARGIN = 256;

enum class Kind { Input, Output, Scratch, Managed, Shared, Module };

}  // namespace convict

#ifdef CONVICT_CHECKER
constexpr bool IS_CHECKED = true;
#define HOOK(declaration) void declaration;
#else
constexpr bool IS_CHECKED = false;
#define HOOK(declaration) inline void declaration {}
#endif
namespace convict::check {
HOOK(add(Kind, const std::string &, const volatile void *, size_t))
// A thread has come to the end of a __shared__ declaration.
HOOK(declared())
HOOK(remove(const void *))
// A call of CUDA's runtime reads or writes there.
HOOK(transfer(const void *, size_t, bool))
HOOK(begin_launch())
HOOK(begin_block())
HOOK(end_block())
HOOK(select(unsigned, const void *, size_t))
// The thread is in its kernel. Until then it copies the arguments, which on a GPU the host does.
HOOK(enter())
HOOK(leave())
HOOK(barrier())
// These lanes of this warp have met.
HOOK(meet(unsigned, unsigned))
HOOK(fence())
HOOK(atomic(const void *, size_t))
HOOK(end_atomic())
}  // namespace convict::check
#undef HOOK
