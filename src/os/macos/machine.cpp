#include "os/machine.h"

#include <sys/sysctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

namespace opscope::os {
namespace {

// 0 if there is none of that name. Some have only 32 bits, which on these processors are the low ones.
size_t system_number(const char* name) {
  size_t value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

std::string system_text(const char* name) {
  std::array<char, 256> text{};
  size_t size = text.size() - 1;
  return sysctlbyname(name, text.data(), &size, nullptr, 0) == 0 ? text.data() : "";
}

}  // namespace

std::vector<int> usable_cpus() {
  std::vector<int> cpus(std::max<size_t>(system_number("hw.logicalcpu"), 1));
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

// macOS lets no program choose its processor.
void pin_this_thread_to(int /*cpu*/) {}

size_t cache_bytes(int level) {
  return system_number(level == 1 ? "hw.l1dcachesize" : level == 2 ? "hw.l2cachesize" : "hw.l3cachesize");
}

size_t free_memory_bytes() { return system_number("vm.page_free_count") * system_number("hw.pagesize"); }

std::shared_ptr<char> allocate_pages(size_t bytes) { return {static_cast<char*>(valloc(bytes)), std::free}; }

bool may_use(CpuFeature feature) {
  switch (feature) {
    case CpuFeature::kArmHalfFloats: return system_number("hw.optional.arm.FEAT_FP16") != 0;
    case CpuFeature::kArmDotProduct: return system_number("hw.optional.arm.FEAT_DotProd") != 0;
    case CpuFeature::kArmInt8Matrices: return system_number("hw.optional.arm.FEAT_I8MM") != 0;
    default: return false;
  }
}

std::string machine_identity() {
  return system_text("hw.model") + system_text("machdep.cpu.brand_string") +
         std::to_string(system_number("hw.memsize"));
}

}  // namespace opscope::os
