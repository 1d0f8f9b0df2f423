// Has the first Vulkan device compile a kernel, and prints the driver's statistics of it as NAME=VALUE.
//   vulkan_statistics FILE.spv ENTRY_POINT SLOTS
// SLOTS has a `u` for each uniform buffer, and an `s` for each storage buffer.
// wgpu cannot open the devices that RADV makes up, since they run nothing.

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>
#include <vulkan/vulkan.h>

namespace {

void check(VkResult result, const char* step) {
    if (result < VK_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", step, result);
        exit(1);
    }
}

VkDevice open_device() {
    const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo instance_info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance instance;
    check(vkCreateInstance(&instance_info, nullptr, &instance), "creating an instance");
    VkPhysicalDevice card;
    uint32_t count = 1;
    check(vkEnumeratePhysicalDevices(instance, &count, &card), "listing devices");
    check(count ? VK_SUCCESS : VK_ERROR_INITIALIZATION_FAILED, "finding a device");

    const float priority = 1;
    const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &priority};
    const VkPhysicalDeviceFeatures features{.robustBufferAccess = true, .shaderFloat64 = true};
    const VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, .pipelineExecutableInfo = true};
    const char* extension = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
    const VkDeviceCreateInfo device_info{
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &statistics,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = 1,
        .ppEnabledExtensionNames = &extension,
        .pEnabledFeatures = &features,
    };
    VkDevice device;
    check(vkCreateDevice(card, &device_info, nullptr, &device), "opening the device");
    return device;
}

VkPipelineLayout create_layout(VkDevice device, const std::string& slots) {
    std::vector<VkDescriptorSetLayoutBinding> bindings;
    for (char slot : slots) {
        const auto type = slot == 'u' ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
        bindings.push_back({uint32_t(bindings.size()), type, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr});
    }
    const VkDescriptorSetLayoutCreateInfo set_info{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = uint32_t(bindings.size()), .pBindings = bindings.data()};
    VkDescriptorSetLayout set;
    check(vkCreateDescriptorSetLayout(device, &set_info, nullptr, &set), "creating a set's layout");
    const VkPipelineLayoutCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = &set};
    VkPipelineLayout layout;
    check(vkCreatePipelineLayout(device, &info, nullptr, &layout), "creating a pipeline's layout");
    return layout;
}

VkPipeline compile(VkDevice device, const char* path, const char* entry_point, VkPipelineLayout layout) {
    std::ifstream file(path, std::ios::binary);
    const std::vector<char> code(std::istreambuf_iterator<char>(file), {});
    const VkShaderModuleCreateInfo module_info{
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size(), .pCode = reinterpret_cast<const uint32_t*>(code.data())};
    VkShaderModule module;
    check(vkCreateShaderModule(device, &module_info, nullptr, &module), "creating a module");
    const VkComputePipelineCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = entry_point},
        .layout = layout,
    };
    VkPipeline pipeline;
    check(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline), "compiling");
    return pipeline;
}

}  // namespace

int main(int count, char** arguments) {
    check(count == 4 ? VK_SUCCESS : VK_ERROR_UNKNOWN, "reading the arguments");
    const VkDevice device = open_device();
    const VkPipelineExecutableInfoKHR executable{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
        .pipeline = compile(device, arguments[1], arguments[2], create_layout(device, arguments[3])),
    };
    const auto get = reinterpret_cast<PFN_vkGetPipelineExecutableStatisticsKHR>(vkGetDeviceProcAddr(device, "vkGetPipelineExecutableStatisticsKHR"));
    uint32_t len = 0;
    check(get(device, &executable, &len, nullptr), "counting the statistics");
    std::vector<VkPipelineExecutableStatisticKHR> statistics(len, {.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR});
    check(get(device, &executable, &len, statistics.data()), "reading the statistics");
    for (const auto& statistic : statistics) printf("%s=%lu\n", statistic.name, statistic.value.u64);
}
