// Stops at a fault, and names its line with addr2line. sanitizer.rs reads what this prints.
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

namespace convict {

// The library or the program that this file is part of.
struct Module {
    std::string path;
    uintptr_t base = 0;
    struct Segment {
        uintptr_t start, size;
        bool is_writable;
    };
    std::vector<Segment> segments;

    bool has(uintptr_t address) const {
        return std::any_of(segments.begin(), segments.end(), [&](const Segment &own) { return address - own.start < own.size; });
    }
};

const Module &module() {
    static const Module own = [] {
        Module found;
        dl_iterate_phdr([](dl_phdr_info *info, size_t, void *result) {
            Module &one = *(Module *)result = {*info->dlpi_name ? info->dlpi_name : "/proc/self/exe", info->dlpi_addr, {}};
            for (auto part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
                if (part->p_type == PT_LOAD) one.segments.push_back({one.base + part->p_vaddr, part->p_memsz, bool(part->p_flags & PF_W)});
            }
            return (int)one.has((uintptr_t)module);
        }, &found);
        return found;
    }();
    return own;
}

// The innermost line of these return addresses that is the user's own, such as `pool.cu:12`.
std::string line_of(const std::vector<uintptr_t> &calls) {
    std::string addresses;
    for (const uintptr_t call : calls) addresses += module().has(call) ? format(" %#zx", call - 1 - module().base) : "";
    static std::map<std::string, std::string> known;
    if (addresses.empty() || known.count(addresses)) return addresses.empty() ? "?" : known[addresses];
    std::string found = "?";
    const int file = open(module().path.c_str(), O_RDONLY);
    if (FILE *lines = popen((format("addr2line -i -e /proc/self/fd/%d", file) + addresses).c_str(), "r")) {
        for (char text[4096]; fgets(text, sizeof text, lines);) {
            const std::string line = base_name(text);
            const bool is_foreign = strstr(text, "/usr/include/") || strstr(text, "/include/c++/") || line.find("cuda_runtime.h:") == 0;
            if (found == "?" && !is_foreign && line[0] != '?' && isdigit(line[line.rfind(':') + 1])) found = line.substr(0, line.find_first_of(" \n", line.rfind(':')));
        }
        pclose(lines);
    }
    close(file);
    return known[addresses] = found;
}

std::string current_line() {
    void *calls[32];
    return line_of(std::vector<uintptr_t>((uintptr_t *)calls, (uintptr_t *)calls + backtrace(calls, 32)));
}

// `lines` are those that tell this fault from others.
[[noreturn]] void stop(const char *what, const std::string &lines, const std::string &details) {
    fprintf(stderr, "\nCUDA check: %s | %s | %s\n", what, lines.c_str(), details.c_str());
    _exit(1);
}

void fail(const char *why) { stop("a fault of the device", current_line(), why); }

void lack(const char *what) {
    fprintf(stderr, "\nCUDA check cannot run: %s: the host shim lacks %s\n", current_line().c_str(), what);
    _exit(2);
}

}  // namespace convict
