// The process that runs one context's kernels, so that a fault in one cannot harm the program.
//
// Its arguments are the path, address and size of the driver's arena. Each request is one line:
//
//   find NAME LIBRARY             replies with a handle, the launch bound and the parameters' sizes
//   map COUNT (ADDRESS BYTES)...  lists the allocations that kernels may use
//   launch HANDLE GRID BLOCK SHARED COOPERATIVE, and after the line the parameters' bytes
//
// Each reply is one line that starts with a driver code. After any code but 0 the worker ends.

#include <dlfcn.h>

#include "scheduler.h"

namespace {

using namespace emulator;

struct Kernel {
    const Entry* entry;
    Span static_shared;
};

std::vector<Kernel> kernels;

void expect(bool understood) {
    if (!understood) fault(FAILED, "the worker got a malformed request");
}

void find() {
    char symbol[1024] = "emulator_entry_", path[4096];
    expect(scanf("%999s %4095[^\n]", symbol + strlen(symbol), path) == 2);
    void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    auto entry = static_cast<const Entry*>(library ? dlsym(library, symbol) : nullptr);
    if (!entry) fault(INVALID_IMAGE, "%s", dlerror());

    dprintf(CHANNEL, "0 %zu %u", kernels.size(), entry->launch_bound);
    for (unsigned i = 0; i < entry->parameter_count; ++i) dprintf(CHANNEL, " %u", entry->parameter_sizes[i]);
    dprintf(CHANNEL, "\n");
    kernels.push_back({entry, thread_local_block(entry->shared_anchor())});
}

void map(GlobalMemory& memory) {
    size_t count, address;
    expect(scanf("%zu", &count) == 1);
    std::vector<Span> allocations(count);
    for (Span& allocation : allocations) {
        expect(scanf("%zu %zu", &address, &allocation.bytes) == 2);
        allocation.start = reinterpret_cast<char*>(address);
    }
    memory.allow(allocations);
    dprintf(CHANNEL, "0 \n");
}

// Gives each parameter a place that is aligned for any type.
std::vector<void*> read_arguments(const Entry& entry) {
    std::vector<void*> arguments;
    for (unsigned i = 0; i < entry.parameter_count; ++i) {
        size_t bytes = entry.parameter_sizes[i];
        arguments.push_back(aligned_alloc(256, (bytes + 255) / 256 * 256));
        expect(fread(arguments.back(), 1, bytes, stdin) == bytes);
    }
    return arguments;
}

void launch(const GlobalMemory& memory) {
    size_t handle, shared_bytes;
    int is_cooperative;
    expect(scanf("%zu %u %u %u %u %u %u %zu %d", &handle, &gridDim.x, &gridDim.y, &gridDim.z, &blockDim.x, &blockDim.y,
                 &blockDim.z, &shared_bytes, &is_cooperative) == 9);
    expect(getchar() == '\n' && handle < kernels.size());
    const Kernel& kernel = kernels[handle];
    std::vector<void*> arguments = read_arguments(*kernel.entry);

    cooperative = is_cooperative;
    scheduler::kernel = kernel.entry;
    scheduler::arguments = arguments.data();
    scheduler::shared = {kernel.static_shared, {dynamic_shared, shared_bytes}};
    scheduler::shared.paint_margins();
    restart_time_limit();
    scheduler::run_grid();
    scheduler::shared.check_for_overruns();
    memory.check_for_overruns();

    for (void* argument : arguments) free(argument);
    fflush(stdout);
    dprintf(CHANNEL, "0 \n");
}

}  // namespace

int main(int count, char** words) {
    expect(count == 4);
    catch_signals();
    auto number = [&](int index) { return strtoull(words[index], nullptr, 10); };
    GlobalMemory memory(words[1], {reinterpret_cast<char*>(number(2)), number(3)});
    for (char request[16]; scanf("%15s", request) == 1;) {
        if (strcmp(request, "find") == 0) {
            find();
        } else if (strcmp(request, "map") == 0) {
            map(memory);
        } else {
            expect(strcmp(request, "launch") == 0);
            launch(memory);
        }
    }
}
