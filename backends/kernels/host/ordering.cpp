// CUDA's ordering of memory accesses: launches, barriers, warp functions, and fences with atomics.
namespace convict::check {

struct Access {
    uint64_t time;  // 0 if there was none
    uint32_t code, caller;  // return addresses, from the module's base
    uint32_t block;
    uint16_t thread;
};

// Time goes up at each event that orders something. So an access's time also says which launch and block made it.
class Clock {
  public:
    uint32_t block = 0;
    unsigned thread = 0;

    uint64_t now() const { return time; }
    bool is_of_this_block(const Access &access) const { return access.time >= block_start; }

    void begin_launch() { launch_start = ++time, block = -1, published.clear(); }
    void begin_block() { block_start = last_barrier = ++time, block++, last_fence = 0, has_acquired = false; }
    void barrier() { last_barrier = ++time; }
    void fence() { last_fence = ++time; }

    // Each of these lanes now knows all that any of them knew.
    void meet(unsigned warp, unsigned lanes) {
        if (lanes == ~0u) return (void)(whole_warp[warp] = ++time);
        uint64_t merged[32] = {};
        time++;
        for (unsigned lane = 0; lane < 32; lane++) {
            for (unsigned other = 0; other < 32 && lanes >> lane & 1; other++) {
                merged[other] = std::max(merged[other], other == lane ? time : known[32 * warp + lane][other]);
            }
        }
        for (unsigned lane = 0; lane < 32; lane++) {
            if (lanes >> lane & 1) std::copy_n(merged, 32, known[32 * warp + lane]);
        }
    }

    // An atomic on global memory publishes what its block did before a fence, to each block that makes one later.
    void global_atomic() {
        if (last_fence) published.resize(std::max<size_t>(published.size(), block + 1)), published[block] = last_fence;
        has_acquired = true;
    }

    // Whether `earlier` comes before what the running thread does now, in every order that a GPU may take.
    bool is_ordered(const Access &earlier) const {
        if (earlier.time < launch_start) return true;
        if (earlier.time < block_start) return has_acquired && earlier.block < published.size() && earlier.time < published[earlier.block];
        if (earlier.thread == thread || earlier.time < last_barrier) return true;
        const bool shares_a_warp = earlier.thread / 32 == thread / 32;
        return shares_a_warp && earlier.time < std::max(whole_warp[thread / 32], known[thread][earlier.thread % 32]);
    }

  private:
    uint64_t time = 1, launch_start = 1, block_start = 1, last_barrier = 1, last_fence = 0;
    // For each thread and each lane of its warp: that lane's accesses before this time come first.
    uint64_t known[1024][32] = {}, whole_warp[32] = {};
    std::vector<uint64_t> published;
    bool has_acquired = false;
};

Clock clock;

// Accesses of one kind that do not race with each other: the last, and an earlier one that is not ordered before it.
struct Pair {
    Access last, other;

    void add(const Access &access) {
        if (!clock.is_ordered(last) && clock.is_ordered(other)) other = last;
        last = access;
    }

    void forget_own() {
        if (clock.is_of_this_block(last) && last.thread == clock.thread) last = std::exchange(other, {});
    }

    const Access *unordered() const { return !clock.is_ordered(last) ? &last : !clock.is_ordered(other) ? &other : nullptr; }
};

// What has been done to a few bytes.
struct Cell {
    Access write;
    Pair reads, atomics;
    uint64_t touched;
};

}  // namespace convict::check
