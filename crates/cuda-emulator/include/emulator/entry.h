// Exports a kernel in a form that the worker can call without knowing its type.
#pragma once

extern "C" {
thread_local char emulator_shared_anchor;
}

namespace emulator {

template <auto Kernel> struct Caller;

template <class... Parameter, void (*Kernel)(Parameter...)> struct Caller<Kernel> {
    static constexpr unsigned sizes[] = {sizeof(Parameter)..., 0};

    template <unsigned... Index> static void run(void* const* arguments) {
        if constexpr (sizeof...(Index) < sizeof...(Parameter)) {
            run<Index..., sizeof...(Index)>(arguments);
        } else {
            Kernel(*static_cast<Parameter*>(arguments[Index])...);
        }
    }

    static void* shared_anchor() { return &emulator_shared_anchor; }

    // Takes the arguments of __launch_bounds__.
    static constexpr Entry entry(unsigned threads = ~0u, unsigned = 0, unsigned = 0) {
        return {run<>, shared_anchor, threads, sizeof...(Parameter), sizes};
    }
};

}  // namespace emulator

#define EMULATOR_ENTRY(kernel, ...)                                                               \
    extern "C" __attribute__((visibility("default"))) const emulator::Entry emulator_entry_##kernel = \
        emulator::Caller<kernel>::entry(__VA_ARGS__);
