// Stands before the OpenCL loader, and makes its device look like another. The variables:
//
//   DISGUISE_NAME       it is a discrete GPU of this name
//   DISGUISE_WORKGROUP  no kernel may have more invocations in a workgroup

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>

namespace {

const uint32_t DEVICE_TYPE = 0x1000, DEVICE_NAME = 0x102b, HOST_UNIFIED_MEMORY = 0x1035, KERNEL_WORK_GROUP_SIZE = 0x11b0;
const int INVALID_WORK_GROUP_SIZE = -54;

template <typename... Arguments>
int real(const char* name, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name))(arguments...);
}

int answer(const void* value, size_t size, void* out, size_t* size_out) {
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return 0;
}

}  // namespace

extern "C" int clGetDeviceInfo(void* device, uint32_t query, size_t size, void* out, size_t* size_out) {
    const char* name = getenv("DISGUISE_NAME");
    const uint64_t gpu = 4;
    const uint32_t no = 0;
    if (name && query == DEVICE_NAME) return answer(name, strlen(name) + 1, out, size_out);
    if (name && query == DEVICE_TYPE) return answer(&gpu, sizeof gpu, out, size_out);
    if (name && query == HOST_UNIFIED_MEMORY) return answer(&no, sizeof no, out, size_out);
    return real(__func__, device, query, size, out, size_out);
}

extern "C" int clGetKernelWorkGroupInfo(void* kernel, void* device, uint32_t query, size_t size, void* out, size_t* size_out) {
    const char* limit = getenv("DISGUISE_WORKGROUP");
    if (!limit || query != KERNEL_WORK_GROUP_SIZE) return real(__func__, kernel, device, query, size, out, size_out);
    const size_t most = atol(limit);
    return answer(&most, sizeof most, out, size_out);
}

extern "C" int clEnqueueNDRangeKernel(
    void* queue, void* kernel, uint32_t axes, const size_t* offset, const size_t* global, const size_t* local, uint32_t count, void* after, void* event) {
    const char* limit = getenv("DISGUISE_WORKGROUP");
    if (limit && local[0] * local[1] * local[2] > size_t(atol(limit))) return INVALID_WORK_GROUP_SIZE;
    return real(__func__, queue, kernel, axes, offset, global, local, count, after, event);
}
