// A strict stand-in for libcuda. It is no GPU: it compiles each kernel for the host, and runs it at once.
// But the host sees work end only when it waits or asks, so each call that would block can be counted.

#include "stand_in.h"
#include "threads.h"

#include <chrono>
#include <cstring>
#include <deque>
#include <dlfcn.h>
#include <fstream>
#include <map>
#include <mutex>
#include <regex>
#include <set>
#include <string>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

// A copy that the host has not seen end. An upload's source must not change until then, and a
// download's bytes only arrive then.
struct Copy { long number; char* host; std::string bytes; bool is_upload; };

struct CUctx_st {
    std::deque<Copy> copies;
    // Copies and launches, in the order of the stream.
    long queued = 0, ended = 0;
    std::map<char*, size_t> pinned;
    std::map<CUdeviceptr, size_t> allocations;
    // `used` includes the room for local memory, of which each thread has `stack` bytes.
    size_t used = 0, stack = 1024;
    int modules = 0;
    // A kernel's fault is reported by every later call.
    CUresult fault = CUDA_SUCCESS;
};
struct CUstream_st { CUcontext context; };
struct CUevent_st { CUcontext context; long after; bool was_asked, is_timed; std::chrono::steady_clock::time_point time; };
struct CUfunc_st {
    CUcontext context;
    unsigned max_threads;
    size_t local_bytes;
    bool has_barriers, runs;
    void (*check)(Launch*);
    void (*block)();
    void (*thread)();
};
struct CUmod_st { CUfunc_st function; std::string source; };

namespace {

const size_t PAGE = 4096;
auto& lock = *new std::recursive_mutex;
const int MULTIPROCESSORS = 132, THREADS_EACH = 2048;
bool initialised;
Counts counts;
auto& all_contexts = *new std::set<CUcontext>;
// By the start of each allocation, in the launch that is running.
auto& loaded = *new std::map<CUdeviceptr, size_t>;
// Plain data, since the product may call in while a thread's destructors run.
thread_local CUcontext contexts[8];
thread_local int depth;

CUresult injected(const char* function) {
    static long calls;
    char name[64];
    long nth, code;
    const char* fault = getenv("STAND_IN_FAULT");
    if (!fault || sscanf(fault, "%63[^:]:%ld:%ld", name, &nth, &code) != 3 || strcmp(name, function) || ++calls != nth) return CUDA_SUCCESS;
    while (code == -1) pause();
    if (code == -2) abort();
    if (((code >= 700 && code < 720) || code == 810 || code == 911) && depth) contexts[depth - 1]->fault = CUresult(code);
    return CUresult(code);
}

CUcontext current() {
    require(depth > 0, "no context is current");
    return contexts[depth - 1];
}

void require_range(const void* start, unsigned long bytes) {
    auto after = current()->allocations.upper_bound(CUdeviceptr(start));
    require(after != current()->allocations.begin(), "a pointer is not from this context");
    --after;
    require(bytes > 0 && CUdeviceptr(start) + bytes <= after->first + after->second, "a range is empty or leaves its allocation");
}

void require_stream(CUstream stream) {
    require(stream && stream->context == current(), "the stream is not of the current context");
}

size_t rounded(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

void queue_copy(const void* host, const void* source, size_t bytes) {
    auto after = current()->pinned.upper_bound((char*)host);
    require(after != current()->pinned.begin(), "a copy of memory that is not pinned would wait for the stream");
    --after;
    require((char*)host + bytes <= after->first + after->second, "a copy leaves its pinned memory");
    current()->copies.push_back({++current()->queued, (char*)host, std::string((const char*)source, bytes), host == source});
}

void end_work(CUcontext context, long last) {
    for (auto& copies = context->copies; !copies.empty() && copies.front().number <= last; copies.pop_front()) {
        const Copy& copy = copies.front();
        require(!copy.is_upload || !memcmp(copy.host, copy.bytes.data(), copy.bytes.size()), "an upload's source changed before it ended");
        if (!copy.is_upload) memcpy(copy.host, copy.bytes.data(), copy.bytes.size());
    }
    context->ended = std::max(context->ended, last);
}

void wait_for(long last) {
    counts.blocked += current()->ended < last;
    end_work(current(), last);
}

void wait_for_all() {
    if (!current()->fault) wait_for(current()->queued);
}

// The driver makes room for every thread that the card can run, once the stream is empty.
CUresult resize_stack(size_t bytes) {
    wait_for_all();
    const size_t used = current()->used + (bytes - current()->stack) * MULTIPROCESSORS * THREADS_EACH;
    if (used > size_t(setting("STAND_IN_MEMORY", 4L << 30))) return CUDA_ERROR_OUT_OF_MEMORY;
    current()->used = used, current()->stack = bytes;
    return CUDA_SUCCESS;
}

void count_access(const void* at, unsigned long bytes, bool is_store) {
    auto allocation = current()->allocations.upper_bound(CUdeviceptr(at));
    if (allocation == current()->allocations.begin()) return;
    --allocation;
    if (CUdeviceptr(at) >= allocation->first + allocation->second) return;
    if (is_store) counts.bytes_stored += bytes;
    else loaded[allocation->first] += bytes;
}

void count_loads() {
    for (auto [start, bytes] : std::exchange(loaded, {})) {
        const size_t size = current()->allocations[start];
        counts.bytes_loaded += size <= 1 << 20 ? std::min(bytes, size) : bytes;
    }
}

// Turns `asm("text" : "=r"(a) : "r"(b));` into `ptx("text", a, b);`.
std::string without_assembly(std::string source) {
    static const auto& operand = *new std::regex(R"re("[=+]?[rfh]"\(([^)]*)\))re");
    for (size_t start = 0; (start = source.find("    asm", start)) != std::string::npos;) {
        const size_t open = source.find('"', start), close = source.find('"', open + 1) + 1, end = source.find(");\n", close) + 2;
        std::string call = "ptx(" + source.substr(open, close - open);
        for (std::sregex_iterator each(source.begin() + close, source.begin() + end, operand), none; each != none; ++each) call += ", " + each->str(1);
        source.replace(start, end - start, call + ");");
    }
    return source;
}

// Compiles with checks for misaligned access and undefined arithmetic, or with counts of accesses, and keeps the result.
void* compile(const std::string& source) {
    const std::string checks = setting("STAND_IN_TRAFFIC", 0)
        ? "-fsanitize=thread --param tsan-instrument-func-entry-exit=0"
        : "-fsanitize=alignment,signed-integer-overflow,shift,integer-divide-by-zero -fsanitize-undefined-trap-on-error";
    std::ifstream file(FOLDER "/kernel_prelude.h");
    std::string text(std::istreambuf_iterator<char>(file), {});
    text += without_assembly(source) + "\nSTAND_IN_ENTRY(anygpu_main)\n";
    std::string library = FOLDER "/kernels/" + std::to_string(std::hash<std::string>()(checks + text)) + ".so";
    if (access(library.c_str(), R_OK)) {
        std::string own = library + "." + std::to_string(gettid());
        std::ofstream(own + ".cpp") << text;
        std::string command = "g++ -O1 -std=c++17 -w -shared -fPIC -nostdlib -fno-strict-aliasing " + checks + " -o " + own + " " + own +
            ".cpp -lm -lc -lgcc && mv " + own + " " + library + " && rm " + own + ".cpp";
        require(system(command.c_str()) == 0, "a kernel does not compile");
    }
    return dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
}

}  // namespace

#define CALL \
    std::unique_lock<std::recursive_mutex> guard(lock); \
    if (CUresult code = injected(__func__)) return code;
#define DEVICE_CALL CALL require(initialised && dev >= 0 && dev < setting("STAND_IN_CARDS", 1), "no such device, or no cuInit");
#define CONTEXT_CALL CALL if (current()->fault) return current()->fault;

void stand_in_require_range(CUstream stream, const void* start, size_t bytes) {
    std::lock_guard<std::recursive_mutex> guard(lock);
    require_stream(stream);
    require_range(start, bytes);
}

void stand_in_queue() {
    std::lock_guard<std::recursive_mutex> guard(lock);
    current()->queued++;
}

Counts stand_in_counts() {
    std::lock_guard<std::recursive_mutex> guard(lock);
    return counts;
}

void stand_in_finish() {
    std::lock_guard<std::recursive_mutex> guard(lock);
    for (CUcontext context : all_contexts) end_work(context, context->queued);
}

CUresult cuInit(unsigned flags) { CALL require(flags == 0, "cuInit takes 0"); initialised = true; return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { *version = setting("STAND_IN_DRIVER", 12040); return CUDA_SUCCESS; }
// A real NVRTC asks any driver that it finds for this, without checking that it is there.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_FOUND; }
CUresult cuGetErrorName(CUresult, const char** name) { *name = "CUDA_ERROR_INJECTED"; return CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { CALL require(initialised, "no cuInit"); *count = setting("STAND_IN_CARDS", 1); return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int dev) { DEVICE_CALL *device = dev; return CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int len, CUdevice dev) { DEVICE_CALL snprintf(name, len, "CUDA stand-in (not a GPU)"); return CUDA_SUCCESS; }
CUresult cuDeviceGetPCIBusId(char* id, int len, CUdevice dev) { DEVICE_CALL snprintf(id, len, "0000:%02X:00.0", 0xA0 + dev); return CUDA_SUCCESS; }
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice dev) { DEVICE_CALL memset(uuid, 1 + dev, sizeof *uuid); return CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice dev) { DEVICE_CALL *bytes = setting("STAND_IN_MEMORY", 4L << 30); return CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice dev) {
    DEVICE_CALL
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
        case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: *value = 1024; break;
        case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: *value = 64; break;
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: *value = 2147483647; break;
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: *value = 65535; break;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *value = 49152; break;
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = MULTIPROCESSORS; break;
        case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: *value = THREADS_EACH; break;
        case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT: *value = setting("STAND_IN_WATCHDOG", 0); break;
        case CU_DEVICE_ATTRIBUTE_INTEGRATED: *value = 0; break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = setting("STAND_IN_CARD", 86) / 10; break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = setting("STAND_IN_CARD", 86) % 10; break;
        default: require(false, "an unexpected attribute");
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext* context, unsigned, CUdevice dev) { DEVICE_CALL all_contexts.insert(*context = new CUctx_st); return cuCtxPushCurrent(*context); }
CUresult cuCtxSetLimit(CUlimit limit, size_t bytes) { CONTEXT_CALL require(limit == CU_LIMIT_STACK_SIZE, "an unexpected limit"); return resize_stack(bytes); }
CUresult cuCtxPushCurrent(CUcontext context) { require(context && depth < 8, "a bad push"); contexts[depth++] = context; return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext* context) { *context = current(); depth--; return CUDA_SUCCESS; }

CUresult cuCtxDestroy(CUcontext context) {
    CALL
    require(context->allocations.empty() && context->pinned.empty() && context->modules == 0, "a context is destroyed while in use");
    all_contexts.erase(context);
    delete context;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { CONTEXT_CALL *stream = new CUstream_st{current()}; return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream stream) { CONTEXT_CALL require(!stream || stream->context == current(), "another context's stream"); wait_for_all(); return CUDA_SUCCESS; }
CUresult cuStreamQuery(CUstream stream) { CONTEXT_CALL require_stream(stream); return current()->ended < current()->queued ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS; }

CUresult cuEventCreate(CUevent* event, unsigned flags) { CONTEXT_CALL *event = new CUevent_st{current(), 0, true, flags != CU_EVENT_DISABLE_TIMING, {}}; return CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent event) { CALL require(event->context == current(), "another context's event"); delete event; return current()->fault; }
CUresult cuEventRecord(CUevent event, CUstream stream) { CONTEXT_CALL require_stream(stream); *event = {current(), current()->queued, false, event->is_timed, std::chrono::steady_clock::now()}; return CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent event) { CONTEXT_CALL wait_for(event->after); return CUDA_SUCCESS; }

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
    CONTEXT_CALL
    require(start->is_timed && end->is_timed && start->time.time_since_epoch().count() && start->time <= end->time, "events are not timed, or not recorded in this order");
    if (current()->ended < end->after) return CUDA_ERROR_NOT_READY;
    *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
    return CUDA_SUCCESS;
}
// Work is still running when first asked about.
CUresult cuEventQuery(CUevent event) {
    CONTEXT_CALL
    const bool is_running = current()->ended < event->after;
    if (is_running && (!std::exchange(event->was_asked, true) || setting("STAND_IN_BUSY", 0))) return CUDA_ERROR_NOT_READY;
    end_work(current(), event->after);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
    CONTEXT_CALL
    require(flags == 0, "unexpected flags");
    current()->pinned[static_cast<char*>(*pointer = malloc(bytes))] = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* pointer) {
    CALL
    wait_for_all();
    require(current()->pinned.erase(static_cast<char*>(pointer)), "freeing what is not pinned");
    free(pointer);
    return current()->fault;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    CONTEXT_CALL
    cuDeviceTotalMem(total, 0);
    *free = *total - current()->used;
    return CUDA_SUCCESS;
}

// Fresh memory is dirty, and ends at a page that may not be touched.
CUresult cuMemAlloc(CUdeviceptr* pointer, size_t bytes) {
    CONTEXT_CALL
    require(bytes > 0, "an empty allocation");
    if (current()->used + bytes > size_t(setting("STAND_IN_MEMORY", 4L << 30))) return CUDA_ERROR_OUT_OF_MEMORY;
    char* pages = static_cast<char*>(mmap(nullptr, rounded(bytes, PAGE) + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    if (pages == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    if (!setting("STAND_IN_DRY", 0)) memset(pages, 0xff, rounded(bytes, PAGE));
    mprotect(pages + rounded(bytes, PAGE), PAGE, PROT_NONE);
    *pointer = CUdeviceptr(pages) + rounded(bytes, PAGE) - rounded(bytes, 256);
    current()->allocations[*pointer] = bytes;
    current()->used += bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr pointer) {
    CALL
    wait_for_all();
    auto allocation = current()->allocations.extract(pointer);
    require(!allocation.empty(), "freeing what is not allocated");
    munmap(reinterpret_cast<void*>(pointer / PAGE * PAGE), rounded(allocation.mapped(), PAGE) + PAGE);
    current()->used -= allocation.mapped();
    return current()->fault;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
    CONTEXT_CALL
    stand_in_require_range(stream, reinterpret_cast<void*>(to), bytes);
    queue_copy(from, from, bytes);
    memcpy(reinterpret_cast<void*>(to), from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
    CONTEXT_CALL
    stand_in_require_range(stream, reinterpret_cast<void*>(from), bytes);
    queue_copy(to, reinterpret_cast<void*>(from), bytes);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    CONTEXT_CALL
    const int card = setting("STAND_IN_CARD", 86), driver = setting("STAND_IN_DRIVER", 12040);
    int nvrtc, target, is_ptx;
    std::string source = static_cast<const char*>(image);
    if (sscanf(source.c_str(), IMAGE_HEADER, &nvrtc, &target, &is_ptx) != 3 || nvrtc / 1000 > driver / 1000) return CUDA_ERROR_INVALID_IMAGE;
    if (is_ptx && nvrtc > driver) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    const bool is_orin = target == 87 || card == 87;
    if (target > card || (!is_ptx && (target / 10 != card / 10 || (is_orin && target != card)))) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    source.erase(0, source.find('\n') + 1);
    current()->modules++;
    guard.unlock();
    const bool runs = !setting("STAND_IN_DRY", 0) || source.find("WGSL kernel `probe_") != std::string::npos;
    const size_t local_bytes = source.find("WGSL kernel `hungry`") == std::string::npos ? 0 : setting("STAND_IN_LOCAL", 0);
    CUfunc_st function{current(), unsigned(atoi(&source[source.find("__launch_bounds__(") + 18])), local_bytes, source.find("sync") != std::string::npos, runs, nullptr, nullptr, nullptr};
    if (runs) {
        void* library = compile(source);
        require(library, "a kernel does not load");
        auto symbol = [&](auto& function, const char* name) { function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(library, name)); };
        symbol(function.check, "stand_in_check");
        symbol(function.block, "stand_in_block");
        symbol(function.thread, "stand_in_thread");
    }
    *module = new CUmod_st{function, source};
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    CONTEXT_CALL
    *function = &module->function;
    return module->source.find(std::string("void ") + name + "(") == std::string::npos ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
    CONTEXT_CALL
    require(attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, "an unexpected attribute");
    *value = function->local_bytes;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    CALL
    wait_for_all();
    require(module->function.context == current(), "another context's module");
    current()->modules--;
    delete module;
    return current()->fault;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, CUstream stream, void** parameters, void** extra) {
    CONTEXT_CALL
    require_stream(stream);
    require(function->context == current() && shared == 0 && !extra, "a bad launch");
    require(gx && gy && gz && gx <= 2147483647 && gy <= 65535 && gz <= 65535, "the grid is empty or too large");
    require(bx && by && bz && bz <= 64 && bx * by * bz <= 1024 && bx * by * bz <= function->max_threads, "the block is empty or too large");
    if (CUresult code = function->local_bytes > current()->stack ? resize_stack(function->local_bytes) : CUDA_SUCCESS) return code;
    current()->queued++;
    if (!function->runs) return CUDA_SUCCESS;
    Launch launch{{gx, gy, gz}, {bx, by, bz}, {}, {}, parameters, barrier, warp_instruction, warp_exchange, require_range, count_access,
        {is_broken("narrow"), is_broken("subnormal"), is_broken("widen"), is_broken("ballot")}, nullptr, nullptr};
    function->check(&launch);
    for (Dim& at = launch.block_index; at.z < gz; at.z++)
        for (at.y = 0; at.y < gy; at.y++)
            for (at.x = 0; at.x < gx; at.x++) function->block(), run_block(launch, function->thread, function->has_barriers);
    count_loads();
    return CUDA_SUCCESS;
}
