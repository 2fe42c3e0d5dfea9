// A stack on which a CUDA thread can be put to sleep.
#pragma once

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "faults.h"

// `setcontext` makes a system call, so it only starts a fiber. Later switches are long jumps.
class Fiber {
    static constexpr size_t STACK = 512 << 10, GUARD = 64 << 10;
    static inline jmp_buf scheduler_;

    jmp_buf registers_;
    bool started_ = false;

    __attribute__((noinline)) static void start(void (*body)()) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
        void* stack = mmap(nullptr, STACK, PROT_READ | PROT_WRITE, flags, -1, 0);
        if (stack == MAP_FAILED || mprotect(stack, GUARD, PROT_NONE) != 0) {
            emulator::fault(emulator::FAILED, "no memory for the stack of another thread");
        }
        ucontext_t context;
        getcontext(&context);
        context.uc_stack.ss_sp = stack;
        context.uc_stack.ss_size = STACK;
        context.uc_link = nullptr;
        makecontext(&context, body, 0);
        setcontext(&context);
    }

public:
    // Runs the fiber until it yields. The first call starts `body`, which must never return.
    void resume(void (*body)()) {
        if (_setjmp(scheduler_) != 0) return;
        if (started_) _longjmp(registers_, 1);
        started_ = true;
        start(body);
    }

    void yield() {
        if (_setjmp(registers_) == 0) _longjmp(scheduler_, 1);
    }
};
