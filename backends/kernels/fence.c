// Puts each aligned or large block beside a guard page, so that a stray read or write is a crash. Load it with LD_PRELOAD.
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __cplusplus
extern "C" {
#endif
void *__libc_malloc(size_t), *__libc_memalign(size_t, size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);

// Tensors are aligned for vectors. Other blocks are fenced from LARGE bytes up. Poison would make a HUGE one resident.
enum { PAGE = 4096, VECTOR = 32, LARGE = 2048, HUGE = 1 << 26, POISON = 0x7b };
// No address is used twice, so a use after free crashes too.
static const size_t ARENA = (size_t)1 << 42;
static char *arena;
static uint32_t *pages_of;  // by the first page of each block
static size_t used;
static int guards_start, is_on;

static void *reserve(void *at, size_t size, int protection) {
    return mmap(at, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
}

// Nothing is fenced until this is called. Returns 0 on failure.
int fence_start(int at_the_start) {
    void *blocks = reserve(0, ARENA, PROT_NONE), *table = reserve(0, ARENA / PAGE * sizeof *pages_of, PROT_READ | PROT_WRITE);
    if (blocks == MAP_FAILED || table == MAP_FAILED) return 0;
    guards_start = at_the_start, pages_of = (uint32_t *)table, arena = (char *)blocks;
    return is_on = 1;
}

// While it is off, new blocks are ordinary ones.
void fence_switch(int on) { is_on = on && arena; }

// A block that starts right after a guard page, or ends as near to one as its alignment allows.
void *fence_block(size_t size, size_t alignment) {
    if (size >= ARENA / 64) return 0;
    size_t padded = size ? (size + alignment - 1) / alignment * alignment : alignment, pages = (padded + PAGE - 1) / PAGE;
    size_t offset = __atomic_add_fetch(&used, (pages + 1) * PAGE, __ATOMIC_RELAXED) - pages * PAGE;
    // Going on without fences would pass for a clean run.
    if (offset + (pages + 1) * PAGE > ARENA || mprotect(arena + offset, pages * PAGE, PROT_READ | PROT_WRITE)) raise(SIGKILL);
    pages_of[offset / PAGE] = pages;
    char *block = arena + offset + (guards_start ? 0 : pages * PAGE - padded);
    return size < HUGE ? memset(block, POISON, size) : block;
}

// The bytes from `block` to the end of its pages, or 0 if it is not fenced.
size_t fence_size(void *block) {
    size_t offset = (uintptr_t)block - (uintptr_t)arena;
    return arena && offset < ARENA ? (size_t)pages_of[offset / PAGE] * PAGE - offset % PAGE : 0;
}

void *malloc(size_t size) { return is_on && size >= LARGE ? fence_block(size, 16) : __libc_malloc(size); }

void *memalign(size_t alignment, size_t size) {
    int is_fenced = is_on && alignment >= 16 && alignment <= PAGE && (alignment >= VECTOR || size >= LARGE);
    return is_fenced ? fence_block(size, alignment) : __libc_memalign(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

int posix_memalign(void **block, size_t alignment, size_t size) { return (*block = memalign(alignment, size)) ? 0 : ENOMEM; }

void free(void *block) {
    size_t size = fence_size(block), lead = (uintptr_t)block % PAGE;
    if (size) reserve((char *)block - lead, lead + size, PROT_NONE);
    else __libc_free(block);
}

void *realloc(void *block, size_t size) {
    size_t old = fence_size(block);
    if (!old) return __libc_realloc(block, size);
    void *moved = malloc(size);
    if (moved) memcpy(moved, block, old < size ? old : size), free(block);
    return moved;
}
#ifdef __cplusplus
}
#endif
