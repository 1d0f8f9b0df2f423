// Fortified `longjmp` refuses to change stacks, and `swapcontext` makes a system call each time.
#undef _FORTIFY_SOURCE

#include "threads.h"
#include "stand_in.h"

#include <algorithm>
#include <setjmp.h>
#include <ucontext.h>

namespace {

enum class Stop { Barrier, WarpInstruction, End };
struct Fiber { jmp_buf place; bool exists; Stop stop; char stack[256 << 10]; };

jmp_buf scheduler;
Fiber* fiber;
void (*kernel)();
Lane lanes[32], *lane;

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

// Runs a warp up to the next barrier or its end, and returns how many of its lanes ended.
unsigned run_warp(Launch& launch, unsigned first, unsigned end) {
    for (;;) {
        unsigned ended = 0, waiting = 0;
        for (unsigned thread = first; thread < end; thread++) {
            place(launch, thread);
            const Stop stop = resume(thread);
            ended += stop == Stop::End;
            waiting += stop == Stop::WarpInstruction;
        }
        if (waiting == 0) return ended;
        require(waiting == 32, "only part of a warp reached a .sync.aligned instruction");
        emulate(launch, lanes);
    }
}

}  // namespace

void barrier() { stop_at(Stop::Barrier); }

void warp_instruction(const char* text, void* const* operands) {
    *lane = {text, operands};
    stop_at(Stop::WarpInstruction);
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
