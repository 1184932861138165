#include "os/machine.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "base/whole_file.h"

namespace opscope::os {
namespace {

std::string first_line(const std::string& path, std::string_view prefix = "") {
  for (const std::string& line : base::split(base::read_start_of_file(path, 4096), '\n')) {
    if (line.starts_with(prefix)) return line;
  }
  return "";
}

}  // namespace

std::vector<int> usable_cpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {0};
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  std::stable_partition(cpus.begin(), cpus.end(), [](int cpu) {
    const std::string siblings =
        first_line("/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list");
    return siblings.empty() || std::strtol(siblings.c_str(), nullptr, 10) == cpu;
  });
  return cpus;
}

void pin_this_thread_to(int cpu) {
  cpu_set_t own;
  CPU_ZERO(&own);
  CPU_SET(cpu, &own);
  sched_setaffinity(0, sizeof own, &own);
}

size_t cache_bytes(int level) {
  // The C library reports a whole package's last level on some machines, where the kernel knows one core's share.
  const std::string share = level == 3 ? first_line("/sys/devices/system/cpu/cpu0/cache/index3/size") : "";
  if (const size_t kib = std::strtoul(share.c_str(), nullptr, 10); kib > 0) return kib * 1024;
  const int name = level == 1 ? _SC_LEVEL1_DCACHE_SIZE : level == 2 ? _SC_LEVEL2_CACHE_SIZE : _SC_LEVEL3_CACHE_SIZE;
  return static_cast<size_t>(std::max(sysconf(name), 0L));
}

size_t free_memory_bytes() {
  return static_cast<size_t>(sysconf(_SC_AVPHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

std::shared_ptr<char> allocate_pages(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_HUGEPAGE);
  return {static_cast<char*>(memory), [bytes](char* start) { munmap(start, bytes); }};
}

bool may_use(CpuFeature feature) {
#if defined(__x86_64__)
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  return feature == CpuFeature::kAmxTiles && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#elif defined(__aarch64__)
  constexpr uint64_t kHalfFloats = 1 << 10;    // HWCAP_ASIMDHP
  constexpr uint64_t kDotProduct = 1 << 20;    // HWCAP_ASIMDDP
  constexpr uint64_t kInt8Matrices = 1 << 13;  // HWCAP2_I8MM
  switch (feature) {
    case CpuFeature::kArmHalfFloats: return getauxval(AT_HWCAP) & kHalfFloats;
    case CpuFeature::kArmDotProduct: return getauxval(AT_HWCAP) & kDotProduct;
    case CpuFeature::kArmInt8Matrices: return getauxval(AT_HWCAP2) & kInt8Matrices;
    default: return false;
  }
#else
  return false;
#endif
}

std::string machine_identity() {
  return first_line("/etc/machine-id") + first_line("/proc/cpuinfo", "model name") +
         first_line("/proc/meminfo", "MemTotal");
}

}  // namespace opscope::os
