// Runs the blocks of a launch as fibers. See cuda.h.

#include "cuda.h"

__thread Dimension threadIdx, blockIdx, gridDim;

namespace {

constexpr unsigned MOST_THREADS = 1024, STACK_BYTES = 64 << 10;

struct Launch {
    void (*kernel)(void**);
    void** table;
    unsigned blocks, threads;
};

struct Barrier {
    unsigned waiting, passed;
};

struct Warp {
    Barrier barrier;
    int site;
    unsigned long long values[2][32];
};

struct Fiber {
    jmp_buf state;
    char* stack;
    const Barrier* barrier;  // that it last waited at,
    unsigned passed;         // and how often that had been passed by then
    bool finished;
};

struct Scheduler {
    jmp_buf state;
    Launch launch;
    unsigned running, seed, votes[2];
    Barrier barrier;
    Warp warps[MOST_THREADS / 32];
    Fiber fibers[MOST_THREADS];
};

__thread Scheduler* scheduler;

[[noreturn]] void fail(const char* why) {
    fprintf(stderr, "emulator: %s, in block %u\n", why, blockIdx.x);
    abort();
}

void pause_fiber() {
    if (!_setjmp(scheduler->fibers[threadIdx.x].state)) _longjmp(scheduler->state, 1);
}

void wait_at(Barrier& barrier, unsigned members) {
    Fiber& fiber = scheduler->fibers[threadIdx.x];
    fiber.barrier = &barrier, fiber.passed = barrier.passed;
    if (++barrier.waiting == members) barrier.waiting = 0, ++barrier.passed;
    pause_fiber();
}

void fiber_main() {
    while (true) {
        scheduler->launch.kernel(scheduler->launch.table);
        scheduler->fibers[threadIdx.x].finished = true;
        --scheduler->running;
        pause_fiber();
    }
}

// A context is only needed to start a fiber: switching contexts makes a system call, and a jump does not.
void resume(unsigned thread) {
    Fiber& fiber = scheduler->fibers[thread];
    threadIdx.x = thread;
    if (_setjmp(scheduler->state)) return;
    if (fiber.stack) _longjmp(fiber.state, 1);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fiber.stack = static_cast<char*>(malloc(STACK_BYTES));
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

unsigned draw() { return (scheduler->seed = scheduler->seed * 1664525 + 1013904223) >> 16; }

// Runs a warp for as long as it can go on, so that warps drift apart as far as the barriers let them.
bool run_warp(unsigned warp) {
    for (bool any = false;; any = true) {
        bool moved = false;
        const unsigned shuffle = draw() % 32;
        for (unsigned lane = 0; lane < 32; ++lane) {
            const Fiber& fiber = scheduler->fibers[warp * 32 + (lane ^ shuffle)];
            if (fiber.finished || (fiber.barrier && fiber.barrier->passed == fiber.passed)) continue;
            resume(warp * 32 + (lane ^ shuffle));
            moved = true;
        }
        if (!moved) return any;
    }
}

void run_block(const Launch& launch, unsigned block) {
    scheduler->launch = launch, scheduler->running = launch.threads;
    blockIdx.x = block, gridDim.x = launch.blocks;
    for (unsigned thread = 0; thread < launch.threads; ++thread) {
        scheduler->fibers[thread].finished = false, scheduler->fibers[thread].barrier = nullptr;
    }
    const unsigned warps = launch.threads / 32;
    while (scheduler->running) {
        bool moved = false;
        const unsigned first = draw(), step = draw() % 2 ? 1 : warps - 1;
        for (unsigned warp = 0; warp < warps; ++warp) moved |= run_warp((first + warp * step) % warps);
        if (!moved) fail("some threads wait at a barrier or collective that the others never reach");
    }
}

struct Job {
    Launch launch;
    unsigned block;
    pthread_t thread;
};

void* run_job(void* argument) {
    const Job& job = *static_cast<Job*>(argument);
    scheduler = static_cast<Scheduler*>(calloc(1, sizeof(Scheduler)));
    scheduler->seed = job.block;
    run_block(job.launch, job.block);
    for (Fiber& fiber : scheduler->fibers) free(fiber.stack);
    free(scheduler);
    return nullptr;
}

}  // namespace

void __syncthreads() { wait_at(scheduler->barrier, scheduler->launch.threads); }

// Barriers take two tallies in turn. The first thread to arrive clears the one that all have read by then.
int __syncthreads_count(bool vote) {
    unsigned& votes = scheduler->votes[scheduler->barrier.passed % 2];
    votes = (scheduler->barrier.waiting ? votes : 0) + vote;
    __syncthreads();
    return votes;
}

const unsigned long long* exchange(unsigned long long value, int site) {
    Warp& warp = scheduler->warps[threadIdx.x / 32];
    if (warp.barrier.waiting && warp.site != site) fail("the lanes of a warp are at different collectives");
    warp.site = site;
    unsigned long long* values = warp.values[warp.barrier.passed % 2];
    values[threadIdx.x % 32] = value;
    wait_at(warp.barrier, 32);
    return values;
}

extern "C" void launch(void (*kernel)(void**), unsigned blocks, unsigned threads, void** table, bool together) {
    const Launch launch = {kernel, table, blocks, threads};
    if (together) {
        Job* jobs = static_cast<Job*>(calloc(blocks, sizeof(Job)));
        for (unsigned block = 0; block < blocks; ++block) {
            jobs[block].launch = launch, jobs[block].block = block;
            pthread_create(&jobs[block].thread, nullptr, run_job, jobs + block);
        }
        for (unsigned block = 0; block < blocks; ++block) pthread_join(jobs[block].thread, nullptr);
        free(jobs);
        return;
    }
    if (!scheduler) scheduler = static_cast<Scheduler*>(calloc(1, sizeof(Scheduler)));
    const bool backward = draw() % 2;
    for (unsigned block = 0; block < blocks; ++block) run_block(launch, backward ? blocks - 1 - block : block);
}
