// Preloaded to count the debug labels that a program opens on its Vulkan queues. Prints the count at the end.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

static PFN_vkQueueBeginDebugUtilsLabelEXT begin_label;
static long labels;

static void count_label(VkQueue queue, const VkDebugUtilsLabelEXT* label) {
  ++labels;
  begin_label(queue, label);
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
  PFN_vkGetInstanceProcAddr look_up = NULL;
  *(void**)&look_up = dlsym(dlopen("libvulkan.so.1", RTLD_NOW), "vkGetInstanceProcAddr");
  const PFN_vkVoidFunction found = look_up(instance, name);
  if (!found || strcmp(name, "vkQueueBeginDebugUtilsLabelEXT") != 0) return found;
  begin_label = (PFN_vkQueueBeginDebugUtilsLabelEXT)found;
  return (PFN_vkVoidFunction)count_label;
}

__attribute__((destructor)) static void print_count(void) {
  if (begin_label) fprintf(stderr, "labels: %ld\n", labels);
}
