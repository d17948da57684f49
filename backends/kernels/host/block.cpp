// Runs the threads of one block. Each goes on alone until it has to wait for others, and keeps its stack meanwhile.
// That is one order of many. check.cpp finds what another order would change.
extern "C" __attribute__((weak)) void __sanitizer_start_switch_fiber(void **, const void *, size_t);
extern "C" __attribute__((weak)) void __sanitizer_finish_switch_fiber(void *, const void **, size_t *);

namespace convict {

// Saves the registers that a call preserves and the stack pointer in `from`, and goes on from `to`.
// swapcontext makes a system call each time, which is most of the cost of a barrier.
extern "C" __attribute__((visibility("hidden"))) void convict_switch(void **from, void *to);
__asm__(".pushsection .text.convict_switch,\"axG\",@progbits,convict_switch,comdat\n"
        ".weak convict_switch\n.hidden convict_switch\nconvict_switch:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n"
        ".popsection");

struct Stack {
    void *pointer;
    const void *bottom;
    size_t size;
};

enum class State { Unstarted, Ready, AtBarrier, AtWarp, Done };

struct Thread {
    State state;
    Stack *stack;
    unsigned mask;           // the lanes that it waits for
    uint64_t offered, kept;  // its value for the next exchange in its warp, and for the last one
};

class Block {
  public:
    // Calls `body(context)` as each thread of the block at blockIdx.
    void run(void (*body)(void *), void *context) {
        this->body = body, this->context = context;
        count = blockDim.x * blockDim.y * blockDim.z, done = 0, started = 0, arrived = 0, votes = 0;
        for (unsigned nth = 0; nth < count; nth++) threads[nth].state = State::Unstarted;
        check::begin_block();
        while (done < count) {
            for (unsigned nth = 0, warps = (count + 31) / 32; nth < warps; nth++) run_warp(nth);
            release_barrier();
        }
        check::end_block();
        current = nullptr;
    }

    bool is_running() const { return current; }

    uint2 barrier(bool vote) {
        arrived++, votes += vote;
        wait(State::AtBarrier);
        return outcome;
    }

    Exchange exchange(unsigned mask, uint64_t value) {
        const unsigned nth = current - threads;
        if (!(mask >> nth % 32 & 1)) fail("a thread is not in the mask of its own warp function");
        current->mask = mask, current->offered = value;
        wait(State::AtWarp);
        return {current->mask, (int)(nth % 32)};
    }

    const Thread *warp() const { return threads + (current - threads) / 32 * 32; }

  private:
    // A thread on a GPU has at most 512 KiB.
    static constexpr size_t STACK = 640 << 10, PAGE = 4096;

    Thread threads[1024], *current = nullptr;
    std::vector<Stack *> idle;
    Stack scheduler;
    void (*body)(void *);
    void *context;
    unsigned count, done, started, arrived, votes, stacks = 0;
    uint2 outcome;

    // A warp gets as far as it can before the next one starts.
    void run_warp(unsigned warp) {
        Thread *lanes = threads + 32 * warp;
        const unsigned size = count - 32 * warp < 32 ? count - 32 * warp : 32;
        do {
            for (unsigned nth = 0; nth < size; nth++) resume(lanes[nth]);
        } while (release_lanes(lanes, size));
    }

    // Lets those go on whose masks have all arrived or ended.
    bool release_lanes(Thread *lanes, unsigned size) {
        bool released = false;
        for (unsigned first = 0; first < size; first++) {
            if (lanes[first].state != State::AtWarp) continue;
            unsigned mask = lanes[first].mask, present = 0, missing = 0;
            for (unsigned lane = 0; lane < size; lane++) {
                if (!(mask >> lane & 1) || lanes[lane].state == State::Done) continue;
                (lanes[lane].state == State::AtWarp && lanes[lane].mask == mask ? present : missing) |= 1u << lane;
            }
            for (unsigned lane = 0; lane < size && !missing; lane++) {
                if (present >> lane & 1) lanes[lane] = {State::Ready, lanes[lane].stack, present, 0, lanes[lane].offered};
            }
            if (!missing) check::meet((lanes - threads) / 32, present);
            released |= !missing;
        }
        return released;
    }

    // As on a GPU, a barrier does not wait for threads that have ended.
    void release_barrier() {
        if (arrived + done < count) fail("deadlock: a warp function waits for a lane of its mask that never calls it");
        for (unsigned nth = 0; nth < count && arrived; nth++) {
            if (threads[nth].state == State::AtBarrier) threads[nth].state = State::Ready;
        }
        check::barrier();
        outcome = {votes, arrived}, arrived = votes = 0;
    }

    void select(Thread &thread, Stack *stack) {
        const unsigned nth = &thread - threads;
        current = &thread, thread.stack = stack;
        check::select(nth, stack->bottom, stack->size);
        threadIdx = nth < blockDim.x ? uint3{nth, 0, 0} : uint3{nth % blockDim.x, nth / blockDim.x % blockDim.y, nth / blockDim.x / blockDim.y};
    }

    void resume(Thread &thread) {
        if (thread.state != State::Unstarted && thread.state != State::Ready) return;
        select(thread, thread.state == State::Unstarted ? idle_stack() : thread.stack);
        jump(scheduler, *thread.stack);
        check::leave();
    }

    void wait(State state) {
        current->state = state;
        jump(*current->stack, scheduler);
    }

    static void jump(Stack &from, Stack &to) {
        void *sanitizer = nullptr;
        if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(&sanitizer, to.bottom, to.size);
        convict_switch(&from.pointer, to.pointer);
        if (__sanitizer_finish_switch_fiber) __sanitizer_finish_switch_fiber(sanitizer, nullptr, nullptr);
    }

    Stack *idle_stack() {
        if (idle.empty()) {
            char *bottom = (char *)mmap(nullptr, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
            if (bottom == MAP_FAILED || mprotect(bottom, PAGE, PROT_NONE)) fail("no memory for a thread's stack");
            // The tops are staggered, or they would all compete for a few lines of the cache.
            void **top = (void **)(bottom + STACK - stacks++ % 64 * 320);
            top[-2] = (void *)serve;
            return new Stack{top - 8, bottom, STACK};
        }
        Stack *stack = idle.back();
        idle.pop_back();
        return stack;
    }

    // What each stack runs. Threads that never wait follow each other on it, with no switch.
    static void serve();
};

Block block;

void Block::serve() {
    Block &b = block;
    if (__sanitizer_finish_switch_fiber) __sanitizer_finish_switch_fiber(nullptr, &b.scheduler.bottom, &b.scheduler.size);
    for (Stack *own = b.current->stack;;) {
        const bool is_undisturbed = b.done == b.started++;
        b.body(b.context);
        b.current->state = State::Done, b.done++;
        if (is_undisturbed && b.done == b.started && b.done < b.count) {
            b.select(b.current[1], own);
        } else {
            b.idle.push_back(own);
            jump(*own, b.scheduler);
        }
    }
}

Block &running() {
    if (!block.is_running()) fail("host code calls a function of the device");
    return block;
}

uint2 barrier(bool vote) { return running().barrier(vote); }
Exchange exchange(unsigned mask, uint64_t value) { return running().exchange(mask, value); }
uint64_t offer_of(int lane) { return block.warp()[lane].kept; }
void fence() { check::fence(); }
void begin_atomic(const void *address, size_t size) { control.may_be_partial = 1, check::atomic(address, size); }
void end_atomic() { check::end_atomic(); }

}  // namespace convict
