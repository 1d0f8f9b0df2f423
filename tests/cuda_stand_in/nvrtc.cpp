// A stand-in for NVRTC, whose "cubin" is the source itself, for the stand-in driver to compile.

#include "stand_in.h"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <nvrtc.h>
#include <string>
#include <vector>

struct _nvrtcProgram { std::string source, log, cubin, ptx; };

namespace {

int version() { return setting("STAND_IN_NVRTC", 12080); }

std::vector<int> architectures() {
    if (version() >= 13000) return {75, 80, 86, 87, 89, 90, 100, 120};
    if (version() >= 11080) return {50, 52, 60, 61, 70, 75, 80, 86, 87, 89, 90};
    return {50, 52, 60, 61, 70, 75, 80, 86, 87};
}

// Hands the same source and options to a real NVRTC, and requires code of it.
nvrtcResult compile_for_real(const char* path, nvrtcProgram program, int count, const char* const* options, bool is_ptx) {
    static void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
    require(library, "the real NVRTC does not load");
#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(library, #name))
    nvrtcProgram real;
    size_t code_size = 0, log_size = 0;
    REAL(nvrtcCreateProgram)(&real, program->source.c_str(), "kernel.cu", 0, nullptr, nullptr);
    nvrtcResult result = REAL(nvrtcCompileProgram)(real, count, options);
    REAL(nvrtcGetProgramLogSize)(real, &log_size);
    program->log.resize(log_size);
    REAL(nvrtcGetProgramLog)(real, program->log.data());
    (is_ptx ? REAL(nvrtcGetPTXSize) : REAL(nvrtcGetCUBINSize))(real, &code_size);
    require(result || code_size > 1, "the real NVRTC made no code");
    REAL(nvrtcDestroyProgram)(&real);
    return result;
}

nvrtcResult size_of(const std::string& text, size_t* size) { *size = text.size() + 1; return NVRTC_SUCCESS; }
nvrtcResult copy(const std::string& text, char* out) { memcpy(out, text.c_str(), text.size() + 1); return NVRTC_SUCCESS; }

}  // namespace

nvrtcResult nvrtcVersion(int* major, int* minor) { *major = version() / 1000; *minor = version() % 1000 / 10; return NVRTC_SUCCESS; }
const char* nvrtcGetErrorString(nvrtcResult) { return "NVRTC_ERROR_STAND_IN"; }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { *count = architectures().size(); return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int* out) { for (int target : architectures()) *out++ = target; return NVRTC_SUCCESS; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int headers, const char* const*, const char* const*) {
    require(headers == 0 && !strstr(source, "#include"), "a kernel needs a header");
    *program = new _nvrtcProgram{source, "", "", ""};
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
    int target = 0;
    require(count == 1, "unexpected options");
    const bool is_ptx = sscanf(options[0], "--gpu-architecture=compute_%d", &target) == 1;
    require(is_ptx || sscanf(options[0], "--gpu-architecture=sm_%d", &target) == 1, "unexpected options");
    auto known = architectures();
    if (!std::count(known.begin(), known.end(), target) || getenv("STAND_IN_NO_COMPILE")) return NVRTC_ERROR_INVALID_OPTION;
    char header[96];
    snprintf(header, sizeof header, IMAGE_HEADER, version(), target, is_ptx);
    (is_ptx ? program->ptx : program->cubin) = header + ("#define __CUDA_ARCH__ " + std::to_string(10 * target) + "\n") + program->source;
    const char* real = getenv("STAND_IN_REAL");
    return real ? compile_for_real(real, program, count, options, is_ptx) : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) { return size_of(program->log, size); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return copy(program->log, log); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return size_of(program->cubin, size); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) { return copy(program->cubin, cubin); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return size_of(program->ptx, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) { return copy(program->ptx, ptx); }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { delete *program; *program = nullptr; return NVRTC_SUCCESS; }
