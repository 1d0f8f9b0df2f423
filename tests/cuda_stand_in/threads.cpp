// Fortified `longjmp` refuses to change stacks, and `swapcontext` makes a system call each time.
#undef _FORTIFY_SOURCE

#include "threads.h"
#include "stand_in.h"

#include <algorithm>
#include <cstring>
#include <setjmp.h>
#include <ucontext.h>

namespace {

enum class Stop { Barrier, WarpInstruction, Exchange, End };
struct Fiber { jmp_buf place; bool exists; Stop stop; char stack[256 << 10]; };

jmp_buf scheduler;
Fiber* fiber;
void (*kernel)();
Lane lanes[32], *lane;

// What a lane waits at.
struct Meeting { const char* intrinsic; unsigned mask; unsigned long long value, values[32]; };
auto* const meetings = new Meeting[32];

void stop_at(Stop stop) {
    fiber->stop = stop;
    if (!_setjmp(fiber->place)) _longjmp(scheduler, 1);
}

// A fiber serves one thread of every block.
void fiber_main() {
    for (;; stop_at(Stop::End)) kernel();
}

void place(Launch& launch, unsigned thread) {
    launch.thread_index = {thread % launch.block.x, thread / launch.block.x % launch.block.y, thread / launch.block.x / launch.block.y};
}

Stop resume(unsigned thread) {
    static Fiber* fibers = static_cast<Fiber*>(calloc(1024, sizeof(Fiber)));
    fiber = &fibers[thread];
    lane = &lanes[thread % 32];
    if (_setjmp(scheduler)) return fiber->stop;
    if (fiber->exists) _longjmp(fiber->place, 1);
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {fiber->stack, 0, sizeof fiber->stack};
    fiber->exists = true;
    makecontext(&start, fiber_main, 0);
    setcontext(&start);
    abort();
}

template <class Holds> unsigned lanes_where(unsigned count, Holds holds) {
    unsigned mask = 0;
    for (unsigned lane = 0; lane < count; lane++) mask |= unsigned(holds(lane)) << lane;
    return mask;
}

// Ends an exchange whose lanes are all there. Returns the lanes that go on.
unsigned release(const Stop* stops, unsigned count) {
    for (unsigned own = 0; own < count; own++) {
        const Meeting& meeting = meetings[own];
        if (stops[own] != Stop::Exchange || meeting.mask != lanes_where(count, [&](unsigned lane) {
            return stops[lane] == Stop::Exchange && meetings[lane].mask == meeting.mask && !strcmp(meetings[lane].intrinsic, meeting.intrinsic);
        })) continue;
        for (unsigned to = 0; to < count; to++)
            for (unsigned from = 0; from < 32 && meeting.mask >> to & 1; from++)
                meetings[to].values[from] = meeting.mask >> from & 1 ? meetings[from].value : 0xcdcdcdcdcdcdcdcd;
        return meeting.mask;
    }
    return 0;
}

// Runs a warp up to the next barrier or its end, and returns how many of its lanes ended.
unsigned run_warp(Launch& launch, unsigned first, unsigned end) {
    const unsigned count = end - first;
    Stop stops[32];
    const auto stopped_at = [&](Stop stop) { return lanes_where(count, [&](unsigned lane) { return stops[lane] == stop; }); };
    for (unsigned going = ~0u; going;) {
        for (unsigned lane = 0; lane < count; lane++)
            if (going >> lane & 1) place(launch, first + lane), stops[lane] = resume(first + lane);
        if ((going = stopped_at(Stop::WarpInstruction))) {
            require(going == ~0u, "only part of a warp reached a .sync.aligned instruction");
            emulate(launch, lanes);
        } else {
            going = release(stops, count);
        }
    }
    require(!stopped_at(Stop::Exchange), "a mask names a lane that never arrives");
    return __builtin_popcount(stopped_at(Stop::End));
}

}  // namespace

void barrier() { stop_at(Stop::Barrier); }

void warp_instruction(const char* text, void* const* operands) {
    *lane = {text, operands};
    stop_at(Stop::WarpInstruction);
}

const unsigned long long* warp_exchange(const char* intrinsic, unsigned mask, unsigned long long value) {
    Meeting& own = meetings[lane - lanes];
    require(mask >> (lane - lanes) & 1, "a mask leaves out its own lane");
    own.intrinsic = intrinsic, own.mask = mask, own.value = value;
    stop_at(Stop::Exchange);
    return own.values;
}

void run_block(Launch& launch, void (*thread)(), bool has_barriers) {
    const unsigned threads = launch.block.x * launch.block.y * launch.block.z;
    kernel = thread;
    if (!has_barriers) {
        for (unsigned number = 0; number < threads; number++) place(launch, number), kernel();
        return;
    }
    for (unsigned ended = 0; ended < threads;) {
        for (unsigned first = 0; first < threads; first += 32) ended += run_warp(launch, first, std::min(first + 32, threads));
        require(ended == 0 || ended == threads, "only part of a block reached a barrier");
    }
}
