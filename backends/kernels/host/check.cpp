// Checks each access of a kernel that was compiled with -fsanitize=thread,alignment, in place of those sanitizers.
namespace convict::check {

// A larger buffer is checked for its bounds alone.
constexpr size_t MOST_WATCHED = 8 << 20;
// An access this near to a buffer is taken to have been meant for it.
constexpr uintptr_t NEAR = MARGIN;

struct Buffer {
    Kind kind;
    std::string name;
    uintptr_t start;
    size_t size;
    // A cell stands for 4 bytes, until an access is narrower.
    size_t grain = 4;
    Cell *cells = nullptr;

    bool is_on_the_device() const { return kind != Kind::Managed && kind != Kind::Module; }

    Cell *cells_for(size_t offset, size_t bytes) {
        const size_t finer = (offset | bytes) % 2 ? 1 : (offset | bytes) % 4 ? 2 : 4;
        if (cells && finer >= grain) return cells + offset / grain;
        const size_t own = std::min(finer, grain);
        Cell *all = (Cell *)calloc(size / own + 1, sizeof(Cell));
        if (!all) lack("the memory for its checks");
        for (size_t nth = 0; cells && nth * own < size; nth++) {
            if (cells[nth * own / grain].touched) all[nth] = cells[nth * own / grain];
        }
        free(cells);
        return cells = all, grain = own, cells + offset / grain;
    }
};

// In the order of their addresses.
std::vector<Buffer> &buffers() {
    static std::vector<Buffer> all = [] {
        std::vector<Buffer> own;
        for (const auto &part : module().segments) own.push_back({part.is_writable ? Kind::Module : Kind::Input, "a __device__ variable", part.start, part.size});
        return own;
    }();
    return all;
}

// A store whose value decides whether it races. That is known only once it has been made.
struct Suspect {
    uintptr_t address;
    std::vector<char> before;
    Access earlier, own;
    const char *earlier_verb;
} suspect;

// For each thread, a plain read of what others update atomically. It is a race unless the thread goes on to update that too.
struct Stale {
    uintptr_t address;
    Access earlier, own;
} stale[1024];
unsigned stale_count;

uintptr_t stack_bottom, stack_size, host_stack;
bool is_on_device, is_in_atomic, is_lent, has_entered[1024];
std::string unwritten_read;
Kind unwritten_kind;

std::vector<Buffer>::iterator after(uintptr_t address) {
    return std::upper_bound(buffers().begin(), buffers().end(), address, [](uintptr_t own, const Buffer &one) { return own < one.start; });
}

Buffer *find(uintptr_t address) {
    const auto next = after(address);
    return next != buffers().begin() && address - next[-1].start < next[-1].size ? &next[-1] : nullptr;
}

std::string triple(uint64_t nth, dim3 extents) {
    const unsigned x = nth % extents.x, y = nth / extents.x % extents.y, z = nth / extents.x / extents.y;
    return extents.z > 1 ? format("(%u,%u,%u)", x, y, z) : extents.y > 1 ? format("(%u,%u)", x, y) : format("%u", x);
}

std::string who(unsigned thread, uint32_t block) { return "thread " + triple(thread, blockDim) + " of block " + triple(block, gridDim); }
std::string culprit() { return is_on_device ? who(clock.thread, clock.block) : "host code"; }
std::string line_of(const Access &access) { return convict::line_of({module().base + access.code, module().base + access.caller}); }
std::string where(uintptr_t address) { return format("byte %zu of %s", address - find(address)->start, find(address)->name.c_str()); }

[[noreturn]] void race(uintptr_t address, const Access &earlier, const char *earlier_verb, const Access &own, const char *verb) {
    const std::string first = line_of(earlier), second = line_of(own);
    stop("a data race", first == second ? first : std::min(first, second) + " " + std::max(first, second),
         format("%s %s %s at %s, and %s %s it at %s", who(earlier.thread, earlier.block).c_str(), earlier_verb, where(address).c_str(),
                first.c_str(), who(own.thread, own.block).c_str(), verb, second.c_str()));
}

// A store that changes nothing races with nothing.
void settle() {
    if (!suspect.address) return;
    if (memcmp((void *)suspect.address, suspect.before.data(), suspect.before.size())) {
        race(suspect.address, suspect.earlier, suspect.earlier_verb, suspect.own, "writes");
    }
    suspect.address = 0;
}

[[noreturn]] void stray(uintptr_t address, size_t size, bool is_write, const std::string &line) {
    const std::string access = format("%s %s %zu bytes", culprit().c_str(), is_write ? "writes" : "reads", size);
    const Buffer *nearest = nullptr;
    uintptr_t least = NEAR;
    for (const Buffer &one : buffers()) {
        const uintptr_t distance = address < one.start ? one.start - address : address + size - std::min(address + size, one.start + one.size);
        if (distance < least && !module().has(one.start)) nearest = &one, least = distance;
    }
    if (address - host_stack < 8 << 20) stop("a host pointer in device code", line, access + " on the host's stack");
    if (!nearest) stop("an illegal address", line, access + " outside device memory, through a host pointer or far out of bounds");
    stop("an illegal address", line,
         access + format(" at byte %td of %s, which has %zu", (ptrdiff_t)(address - nearest->start), nearest->name.c_str(), nearest->size));
}

// An access among the __shared__ variables that is in none. It may be the compiler's own, which constructs one just
// before it is claimed.
struct Unclaimed {
    uintptr_t address;
    size_t size;
    bool is_write;
    Access own;
} unclaimed;

// A tile often has lanes that are read and never used, so shared memory is named only if nothing else is.
void note_unwritten(const Buffer &buffer, uintptr_t address, const Access &own) {
    const bool is_first = unwritten_read.empty() || (unwritten_kind == Kind::Shared && buffer.kind != Kind::Shared);
    if (!is_first || *(unsigned char *)address != control.poison || buffer.kind == Kind::Module) return;
    unwritten_kind = buffer.kind;
    unwritten_read = line_of(own) + " | " + culprit() + " reads " + where(address) + ", which nothing has written";
}

enum class Use { Read, Write, Atomic };

void watch(Buffer &buffer, uintptr_t address, size_t size, Use use, const Access &own) {
    if (buffer.kind == Kind::Input || buffer.size > MOST_WATCHED) return;
    Cell *cell = buffer.cells_for(address - buffer.start, size);
    for (uintptr_t at = address; at < address + size; at += buffer.grain, cell++) {
        if (buffer.kind == Kind::Shared && !clock.is_of_this_block({cell->touched, 0, 0, 0, 0})) *cell = {};
        cell->touched = own.time;
        if (use != Use::Write && !cell->write.time && !cell->atomics.last.time) note_unwritten(buffer, at, own);
        const Access *written = clock.is_ordered(cell->write) ? nullptr : &cell->write;
        // A loop around atomicCAS starts with a plain read, and does not mind a stale value.
        if (use == Use::Atomic) cell->reads.forget_own(), stale_count -= stale[clock.thread].address == at;
        if (use == Use::Atomic && stale[clock.thread].address == at) stale[clock.thread].address = 0;
        const Access *updated = use == Use::Atomic ? nullptr : cell->atomics.unordered();
        const Access *read = use == Use::Read ? nullptr : cell->reads.unordered();
        if (use == Use::Read && updated && !written) {
            if (!stale[clock.thread].address) stale[clock.thread] = {at, *updated, own}, stale_count++;
            updated = nullptr;
        }
        if (const Access *earlier = written ? written : updated ? updated : read) {
            const char *verb = written ? "writes" : updated ? "atomically updates" : "reads";
            if (use != Use::Write) race(at, *earlier, verb, own, use == Use::Read ? "reads" : "atomically updates");
            if (use == Use::Write && !suspect.address) suspect = {at, {(char *)at, (char *)address + size}, *earlier, own, verb};
        }
        if (use == Use::Write) cell->write = own;
        else (use == Use::Read ? cell->reads : cell->atomics).add(own);
    }
}

bool is_thread_local(uintptr_t address) {
    static uintptr_t start, size;
    if (!start) dl_iterate_phdr([](dl_phdr_info *info, size_t, void *) {
        for (auto part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum && info->dlpi_addr == module().base; part++) {
            if (part->p_type == PT_TLS) start = (uintptr_t)info->dlpi_tls_data, size = part->p_memsz;
        }
        return 0;
    }, nullptr);
    return address - start < size;
}

// `frame` is that of the callback, whose caller made the access.
inline void access(const void *pointer, size_t size, Use use, void *frame) {
    const uintptr_t address = (uintptr_t)pointer;
    if (is_on_device ? address - stack_bottom < stack_size || is_in_atomic : !is_lent) return;
    if (use != Use::Read) settle();
    Buffer *buffer = size ? find(address) : nullptr;
    if (!is_on_device) {
        if (!buffer || !buffer->is_on_the_device() || module().has(address)) return;
        stop("a device pointer in host code", current_line(), format("host code %s %s", use == Use::Read ? "reads" : "writes", where(address).c_str()));
    }
    if (!size || (!buffer && !has_entered[clock.thread])) return;
    const uintptr_t *own = (uintptr_t *)frame, *above = (uintptr_t *)own[0];
    const uintptr_t caller = (uintptr_t)above - stack_bottom < stack_size - 16 ? above[1] : own[1];
    const Access made = {clock.now(), uint32_t(own[1] - module().base), uint32_t(caller - module().base), clock.block, (uint16_t)clock.thread};
    if (buffer && address + size <= buffer->start + buffer->size) return watch(*buffer, address, size, use, made);
    if (buffer || !is_thread_local(address)) stray(address, size, use != Use::Read, current_line());
    if (!unclaimed.address) unclaimed = {address, size, use != Use::Read, made};
}

void add(Kind kind, const std::string &name, const volatile void *start, size_t size) {
    const auto next = after((uintptr_t)start);
    if (next == buffers().begin() || next[-1].start != (uintptr_t)start) buffers().insert(next, {kind, name, (uintptr_t)start, size});
}

void remove(const void *start) {
    const auto next = after((uintptr_t)start);
    if (next != buffers().begin() && next[-1].start == (uintptr_t)start) free(next[-1].cells), buffers().erase(next - 1);
}

// Whatever it writes no longer has the poison, and it is ordered with every launch. So only its bounds matter.
void transfer(const void *pointer, size_t size, bool is_write) {
    const Buffer *buffer = find((uintptr_t)pointer);
    if (buffer && (uintptr_t)pointer + size > buffer->start + buffer->size) stray((uintptr_t)pointer, size, is_write, current_line());
}

void begin_launch() { clock.begin_launch(), host_stack = (uintptr_t)__builtin_frame_address(0); }
void begin_block() { clock.begin_block(), memset(has_entered, 0, sizeof has_entered); }
void enter() { has_entered[clock.thread] = true; }
void end_block() {
    for (const Stale *one = stale; stale_count; one++) {
        if (one->address) race(one->address, one->earlier, "atomically updates", one->own, "reads");
    }
}
void declared() { unclaimed.address = 0; }
void leave() {
    if (unclaimed.address) stray(unclaimed.address, unclaimed.size, unclaimed.is_write, line_of(unclaimed.own));
    settle(), is_on_device = false;
}
void select(unsigned thread, const void *bottom, size_t size) {
    leave();
    clock.thread = thread, stack_bottom = (uintptr_t)bottom, stack_size = size, is_on_device = true;
}
void barrier() { clock.barrier(); }
void meet(unsigned warp, unsigned lanes) { clock.meet(warp, lanes); }
void fence() { clock.fence(); }

void atomic(const void *address, size_t size) {
    const Buffer *buffer = find((uintptr_t)address);
    if (buffer && buffer->kind != Kind::Shared) clock.global_atomic();
    // The frame above is that of `begin_atomic`.
    access(address, size, Use::Atomic, *(void **)__builtin_frame_address(0));
    is_in_atomic = true;
}
void end_atomic() { is_in_atomic = false; }

std::vector<Lent> lent;

}  // namespace convict::check

using convict::check::Use;

extern "C" {

void convict_lend(const convict::Lent *tensors, size_t count) {
    using namespace convict;
    check::lent.assign(tensors, tensors + count), check::is_lent = true, check::unwritten_read.clear();
    for (const Lent &one : check::lent) check::add(one.is_output ? Kind::Output : Kind::Input, one.name, one.start, one.size);
}

const char *convict_take_back() {
    using namespace convict;
    for (const Lent &one : check::lent) check::remove(one.start);
    check::is_lent = false;
    return check::unwritten_read.empty() ? nullptr : check::unwritten_read.c_str();
}

#define ACCESS(name, size, use) \
    void __tsan_##name(void *address) { convict::check::access(address, size, use, __builtin_frame_address(0)); }
#define OF_SIZE(size) \
    ACCESS(read##size, size, Use::Read) ACCESS(write##size, size, Use::Write) \
    ACCESS(unaligned_read##size, size, Use::Read) ACCESS(unaligned_write##size, size, Use::Write)
OF_SIZE(1) OF_SIZE(2) OF_SIZE(4) OF_SIZE(8) OF_SIZE(16)
void __tsan_read_range(void *address, size_t size) { convict::check::access(address, size, Use::Read, __builtin_frame_address(0)); }
void __tsan_write_range(void *address, size_t size) { convict::check::access(address, size, Use::Write, __builtin_frame_address(0)); }
void __tsan_init() {}
void __tsan_func_entry(void *) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void **, void *) {}
void __tsan_vptr_read(void **) {}

// The atomics of host code, such as those of std::shared_ptr. There is one thread.
#define UPDATE(bits, name, result) \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t *address, uint##bits##_t value, int) { \
        const uint##bits##_t old = *address; \
        return *address = result, old; \
    }
#define EXCHANGE(bits, strength) \
    int __tsan_atomic##bits##_compare_exchange_##strength(uint##bits##_t *address, uint##bits##_t *expected, uint##bits##_t value, int, int) { \
        return *address == *expected ? (*address = value, 1) : (*expected = *address, 0); \
    }
#define OF_BITS(bits) \
    uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t *address, int) { return *address; } \
    UPDATE(bits, store, value) UPDATE(bits, exchange, value) UPDATE(bits, fetch_add, old + value) UPDATE(bits, fetch_sub, old - value) \
    UPDATE(bits, fetch_and, old & value) UPDATE(bits, fetch_or, old | value) UPDATE(bits, fetch_xor, old ^ value) \
    EXCHANGE(bits, strong) EXCHANGE(bits, weak)
OF_BITS(8) OF_BITS(16) OF_BITS(32) OF_BITS(64)
void __tsan_atomic_thread_fence(int) {}
void __tsan_atomic_signal_fence(int) {}

void *convict_memcpy(void *to, const void *from, size_t size) {
    convict::check::access(from, size, Use::Read, __builtin_frame_address(0));
    convict::check::access(to, size, Use::Write, __builtin_frame_address(0));
    return memmove(to, from, size);
}

void *convict_memset(void *to, int byte, size_t size) {
    convict::check::access(to, size, Use::Write, __builtin_frame_address(0));
    return memset(to, byte, size);
}

// UBSan's record of the access.
struct Mismatch {
    const char *file;
    uint32_t line, column;
    const void *type;
    unsigned char log_alignment;
};

void __ubsan_handle_type_mismatch_v1(const Mismatch *mismatch, uintptr_t address) {
    using namespace convict;
    if (!check::is_on_device) return;
    const std::string place = check::find(address) ? check::where(address) : "its own stack";
    stop("a misaligned address", current_line(), format("%s needs an alignment of %d bytes at %s", check::culprit().c_str(), 1 << mismatch->log_alignment, place.c_str()));
}
}
