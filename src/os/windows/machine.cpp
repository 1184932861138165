#include "os/machine.h"

#include <array>
#include <bit>

#include "base/text.h"
#include "os/windows/machine.h"
#include "os/windows/text.h"

namespace opscope::os {
namespace {

// A processor's number is its group's, times this, plus its place in the group.
constexpr int kGroupSize = 64;

void for_each_relation(LOGICAL_PROCESSOR_RELATIONSHIP kind, const auto& visit) {
  using Entry = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  DWORD bytes = 0;
  GetLogicalProcessorInformationEx(kind, nullptr, &bytes);
  std::vector<char> entries(bytes);
  if (!GetLogicalProcessorInformationEx(kind, reinterpret_cast<Entry*>(entries.data()), &bytes)) return;
  for (size_t at = 0; at < bytes; at += reinterpret_cast<const Entry*>(&entries[at])->Size)
    visit(*reinterpret_cast<const Entry*>(&entries[at]));
}

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  GlobalMemoryStatusEx(&status);
  return status;
}

std::string text_in_registry(const char* key, const char* name) {
  std::array<char, 256> text{};
  DWORD bytes = text.size();
  RegGetValueA(HKEY_LOCAL_MACHINE, key, name, RRF_RT_REG_SZ, nullptr, text.data(), &bytes);
  return std::string(base::trim(text.data()));
}

}  // namespace

std::vector<int> usable_cpus() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  const bool is_confined = GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed != all;
  GROUP_AFFINITY own{};
  GetThreadGroupAffinity(GetCurrentThread(), &own);
  std::vector<int> first_threads;
  std::vector<int> other_threads;
  for_each_relation(RelationProcessorCore, [&](const auto& core) {
    const GROUP_AFFINITY& threads = core.Processor.GroupMask[0];
    const KAFFINITY usable = !is_confined ? threads.Mask : threads.Group == own.Group ? threads.Mask & allowed : 0;
    for (KAFFINITY left = usable; left != 0; left &= left - 1)
      (left == usable ? first_threads : other_threads).push_back(threads.Group * kGroupSize + std::countr_zero(left));
  });
  first_threads.insert(first_threads.end(), other_threads.begin(), other_threads.end());
  return first_threads.empty() ? std::vector{0} : first_threads;
}

void pin_this_thread_to(int cpu) {
  const GROUP_AFFINITY one{KAFFINITY{1} << (cpu % kGroupSize), static_cast<WORD>(cpu / kGroupSize), {}};
  SetThreadGroupAffinity(GetCurrentThread(), &one, nullptr);
}

size_t cache_bytes(int level) {
  size_t bytes = 0;
  for_each_relation(RelationCache, [&](const auto& entry) {
    if (bytes == 0 && entry.Cache.Level == level && entry.Cache.Type != CacheInstruction) bytes = entry.Cache.CacheSize;
  });
  return bytes;
}

size_t free_memory_bytes() { return memory_status().ullAvailPhys; }

uint64_t installed_memory_bytes() { return memory_status().ullTotalPhys; }

// Large pages need a privilege that ordinary users lack.
std::shared_ptr<char> allocate_pages(size_t bytes) {
  void* memory = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (!memory) return nullptr;
  return {static_cast<char*>(memory), [](char* start) { VirtualFree(start, 0, MEM_RELEASE); }};
}

bool may_use(CpuFeature feature) {
  constexpr DWORD64 kTileState = DWORD64{3} << 17;
  return feature == CpuFeature::kAmxTiles && (GetEnabledXStateFeatures() & kTileState) == kTileState;
}

std::string processor_name() {
  return text_in_registry(R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)", "ProcessorNameString");
}

std::string machine_identity() {
  return text_in_registry(R"(SOFTWARE\Microsoft\Cryptography)", "MachineGuid") + processor_name() +
         std::to_string(installed_memory_bytes());
}

}  // namespace opscope::os
