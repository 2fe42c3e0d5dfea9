// Turns whatever goes wrong in a kernel into one last reply to the driver.
#pragma once

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "../include/emulator/abi.h"

// The socket to the driver.
constexpr int CHANNEL = STDIN_FILENO;

// Whether a fault belongs to the thread that `threadIdx` and `blockIdx` name.
inline bool in_thread;

void emulator::fault(Code code, const char* format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fflush(stdout);
    if (in_thread) {
        dprintf(CHANNEL, "%d %s, in thread (%u, %u, %u) of block (%u, %u, %u)\n", code, text, threadIdx.x, threadIdx.y,
                threadIdx.z, blockIdx.x, blockIdx.y, blockIdx.z);
    } else {
        dprintf(CHANNEL, "%d %s\n", code, text);
    }
    _exit(EXIT_FAILURE);
}

// Kernels are built with the compiler's alignment and bounds checks, which call these.
struct SourceLocation {
    const char* file;
    unsigned line, column;
};

extern "C" void __ubsan_handle_type_mismatch_v1_abort(const SourceLocation* at, const void* address) {
    emulator::fault(emulator::MISALIGNED, "misaligned access to %p at %s:%u", address, at->file, at->line);
}

extern "C" void __ubsan_handle_out_of_bounds_abort(const SourceLocation* at, int index) {
    emulator::fault(emulator::ILLEGAL_ADDRESS, "index %d is outside its array at %s:%u", index, at->file, at->line);
}

inline void on_signal(int signal, siginfo_t* info, void*) {
    using namespace emulator;
    switch (signal) {
        case SIGVTALRM: fault(TIMEOUT, "ran past the time limit; threads here cannot spin on each other");
        case SIGFPE: fault(FAILED, "integer division by zero, or overflowing");
        case SIGSEGV:
        case SIGBUS: fault(ILLEGAL_ADDRESS, "illegal access to %p", info->si_addr);
        default: fault(FAILED, "ended by signal %d", signal);
    }
}

inline void catch_signals() {
    // A stack of its own, so that a thread's stack overflow is reported too.
    static char memory[256 << 10];
    stack_t stack{};
    stack.ss_sp = memory;
    stack.ss_size = sizeof memory;
    sigaltstack(&stack, nullptr);

    struct sigaction action {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGVTALRM};
    for (int signal : signals) sigaction(signal, &action, nullptr);
}

// Counts CPU time, so a loaded machine does not set it off.
inline void restart_time_limit() {
    static const char* const setting = getenv("CUDA_EMULATOR_TIME_LIMIT");
    itimerval timer{};
    timer.it_value.tv_sec = setting ? atol(setting) : 120;
    setitimer(ITIMER_VIRTUAL, &timer, nullptr);
}
