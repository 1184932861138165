#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "device/compute_device.h"
#include "device/peak.h"
#include "device/vendor_library.h"

namespace opscope::device {
namespace {

// NOLINTNEXTLINE(modernize-avoid-c-arrays): the compiler writes the words
constexpr uint32_t kShader[] = {
#include "peak_shader.inc"
};

const VendorLibrary& vulkan() {
  static const VendorLibrary library("Vulkan", {"libvulkan.so.1", "vulkan-1.dll"});
  return library;
}

template <class Structure>
Structure of_type(VkStructureType type) {
  Structure structure{};
  structure.sType = type;
  return structure;
}

class VulkanDevice final : public ComputeDevice {
 public:
  VulkanDevice(VkPhysicalDevice physical, size_t bytes) : physical_(physical), bytes_(bytes) {}
  ~VulkanDevice() override {
    while (!undo_.empty()) {
      undo_.back()();
      undo_.pop_back();
    }
  }
  VulkanDevice(const VulkanDevice&) = delete;
  VulkanDevice& operator=(const VulkanDevice&) = delete;

  // Apart from the constructor, so that what has been made is destroyed if it throws.
  void open() {
    open_queue();
    buffer_ = make_buffer(bytes_, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    staging_ = make_buffer(kLinkBytes, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    make_pipeline();
    submit([&] { OPSCOPE_CALL(vulkan(), vkCmdFillBuffer, commands_, buffer_, 0, bytes_, 0x3E800000); });
  }

  size_t buffer_bytes() const override { return bytes_; }
  void read(uint32_t threads, uint32_t rounds) override { dispatch({threads, rounds, 1}); }
  void multiply_add(uint32_t threads, uint32_t rounds) override { dispatch({threads, rounds, 0}); }
  void copy(bool to_device) override {
    const VkBufferCopy region{0, 0, kLinkBytes};
    submit([&] {
      OPSCOPE_CALL(vulkan(), vkCmdCopyBuffer, commands_, to_device ? staging_ : buffer_, to_device ? buffer_ : staging_,
                   1, &region);
    });
  }

 private:
  using Work = std::array<uint32_t, 3>;

  template <class Object, class Info>
  Object make(const char* create, const char* destroy, const Info& info) {
    Object object = VK_NULL_HANDLE;
    vulkan()(create, device_, &info, nullptr, &object);
    undo_.emplace_back([=, this] { vulkan().attempt(destroy, device_, object, nullptr); });
    return object;
  }

  void open_queue() {
    std::array<VkQueueFamilyProperties, 32> families{};
    auto count = static_cast<uint32_t>(families.size());
    OPSCOPE_CALL(vulkan(), vkGetPhysicalDeviceQueueFamilyProperties, physical_, &count, families.data());
    const auto computes = [](const VkQueueFamilyProperties& it) { return (it.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0; };
    const auto family = static_cast<uint32_t>(std::ranges::find_if(families, computes) - families.begin());
    if (family >= count) throw base::system_failure("a Vulkan device has no compute queue");
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue{VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, family, 1, &priority};
    auto info = of_type<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
    info.queueCreateInfoCount = 1;
    info.pQueueCreateInfos = &queue;
    OPSCOPE_CHECK(vulkan(), vkCreateDevice, physical_, &info, nullptr, &device_);
    undo_.emplace_back([this] { vulkan().attempt("vkDestroyDevice", device_, nullptr); });
    OPSCOPE_CALL(vulkan(), vkGetDeviceQueue, device_, family, 0, &queue_);
    const auto pool =
        make<VkCommandPool>("vkCreateCommandPool", "vkDestroyCommandPool",
                            VkCommandPoolCreateInfo{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                                    VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, family});
    const VkCommandBufferAllocateInfo one{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool,
                                          VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    OPSCOPE_CHECK(vulkan(), vkAllocateCommandBuffers, device_, &one, &commands_);
  }

  VkBuffer make_buffer(size_t bytes, VkMemoryPropertyFlags wanted) {
    auto info = of_type<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
    info.size = bytes;
    info.usage =
        VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    const auto buffer = make<VkBuffer>("vkCreateBuffer", "vkDestroyBuffer", info);
    VkMemoryRequirements needs{};
    VkPhysicalDeviceMemoryProperties kinds{};
    OPSCOPE_CALL(vulkan(), vkGetBufferMemoryRequirements, device_, buffer, &needs);
    OPSCOPE_CALL(vulkan(), vkGetPhysicalDeviceMemoryProperties, physical_, &kinds);
    uint32_t kind = 0;
    while (kind < kinds.memoryTypeCount &&
           !(needs.memoryTypeBits >> kind & 1 && (kinds.memoryTypes[kind].propertyFlags & wanted) == wanted))
      ++kind;
    if (kind == kinds.memoryTypeCount) throw base::system_failure("a Vulkan device lacks a kind of memory");
    const auto memory =
        make<VkDeviceMemory>("vkAllocateMemory", "vkFreeMemory",
                             VkMemoryAllocateInfo{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, kind});
    OPSCOPE_CHECK(vulkan(), vkBindBufferMemory, device_, buffer, memory, 0);
    return buffer;
  }

  void make_pipeline() {
    constexpr VkDescriptorType kStorage = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    const VkDescriptorSetLayoutBinding binding{0, kStorage, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
    const auto set_layout = make<VkDescriptorSetLayout>(
        "vkCreateDescriptorSetLayout", "vkDestroyDescriptorSetLayout",
        VkDescriptorSetLayoutCreateInfo{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr, 0, 1, &binding});
    const VkDescriptorPoolSize size{kStorage, 1};
    const auto pool = make<VkDescriptorPool>(
        "vkCreateDescriptorPool", "vkDestroyDescriptorPool",
        VkDescriptorPoolCreateInfo{VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, 1, 1, &size});
    const VkDescriptorSetAllocateInfo one{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, pool, 1,
                                          &set_layout};
    OPSCOPE_CHECK(vulkan(), vkAllocateDescriptorSets, device_, &one, &set_);
    const VkDescriptorBufferInfo whole{buffer_, 0, bytes_};
    const VkWriteDescriptorSet write{
        VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, nullptr, set_, 0, 0, 1, kStorage, nullptr, &whole, nullptr};
    OPSCOPE_CALL(vulkan(), vkUpdateDescriptorSets, device_, 1, &write, 0, nullptr);

    const VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Work)};
    layout_ = make<VkPipelineLayout>("vkCreatePipelineLayout", "vkDestroyPipelineLayout",
                                     VkPipelineLayoutCreateInfo{VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr,
                                                                0, 1, &set_layout, 1, &constants});
    const auto shader = make<VkShaderModule>(
        "vkCreateShaderModule", "vkDestroyShaderModule",
        VkShaderModuleCreateInfo{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0, sizeof kShader, kShader});
    auto info = of_type<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
    info.stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  nullptr,
                  0,
                  VK_SHADER_STAGE_COMPUTE_BIT,
                  shader,
                  "main",
                  nullptr};
    info.layout = layout_;
    OPSCOPE_CHECK(vulkan(), vkCreateComputePipelines, device_, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline_);
    undo_.emplace_back([this] { vulkan().attempt("vkDestroyPipeline", device_, pipeline_, nullptr); });
  }

  void dispatch(const Work& work) {
    submit([&] {
      OPSCOPE_CALL(vulkan(), vkCmdBindPipeline, commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_);
      OPSCOPE_CALL(vulkan(), vkCmdBindDescriptorSets, commands_, VK_PIPELINE_BIND_POINT_COMPUTE, layout_, 0, 1, &set_,
                   0, nullptr);
      OPSCOPE_CALL(vulkan(), vkCmdPushConstants, commands_, layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof work,
                   work.data());
      OPSCOPE_CALL(vulkan(), vkCmdDispatch, commands_, work[0] / kGroupSize, 1, 1);
    });
  }

  void submit(const std::function<void()>& record) {
    const auto begin = of_type<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
    OPSCOPE_CHECK(vulkan(), vkBeginCommandBuffer, commands_, &begin);
    record();
    OPSCOPE_CHECK(vulkan(), vkEndCommandBuffer, commands_);
    auto batch = of_type<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
    batch.commandBufferCount = 1;
    batch.pCommandBuffers = &commands_;
    OPSCOPE_CHECK(vulkan(), vkQueueSubmit, queue_, 1, &batch, VK_NULL_HANDLE);
    OPSCOPE_CHECK(vulkan(), vkQueueWaitIdle, queue_);
  }

  VkPhysicalDevice physical_;
  size_t bytes_;
  std::vector<std::function<void()>> undo_;
  VkDevice device_ = VK_NULL_HANDLE;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
  VkBuffer buffer_ = VK_NULL_HANDLE;
  VkBuffer staging_ = VK_NULL_HANDLE;
  VkDescriptorSet set_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  VkPipeline pipeline_ = VK_NULL_HANDLE;
};

}  // namespace

std::vector<model::Roof> measure_vulkan(const Wanted& wanted) {
  const auto info = of_type<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  VkInstance instance = VK_NULL_HANDLE;
  if (vulkan().attempt("vkCreateInstance", &info, nullptr, &instance) != VK_SUCCESS) return {};
  const std::shared_ptr<void> owned(instance, [](void* it) { vulkan().attempt("vkDestroyInstance", it, nullptr); });
  std::array<VkPhysicalDevice, 16> devices{};
  auto count = static_cast<uint32_t>(devices.size());
  if (OPSCOPE_CALL(vulkan(), vkEnumeratePhysicalDevices, instance, &count, devices.data()) < 0) return {};
  std::vector<model::Roof> roofs;
  for (uint32_t i = 0; i < count; ++i) {
    VkPhysicalDeviceProperties facts{};
    OPSCOPE_CALL(vulkan(), vkGetPhysicalDeviceProperties, devices[i], &facts);
    const bool is_software = facts.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    if (!wanted({facts.deviceName, is_software})) continue;
    VulkanDevice device(
        devices[i], std::min<size_t>(wanted_buffer_bytes(is_software), facts.limits.maxStorageBufferRange & ~4095U));
    device.open();
    std::ranges::copy(measure_roofs(device, facts.deviceName), std::back_inserter(roofs));
  }
  return roofs;
}

}  // namespace opscope::device
