#include "read/capture/device/traced_kernels.h"

#include <algorithm>

namespace opscope::read {
namespace {

using capture::KernelActivity;

// Concurrent threads interleave their stamps, but never by this many splits.
constexpr size_t kLookAhead = 64;

struct Bracket {
  size_t start = 0;  // places in the list of kernels
  size_t end = 0;
  int64_t earlier_kernels_ns = 0;
  int64_t kernels_until_end_ns = 0;
};

}  // namespace

std::unordered_map<uint64_t, TracedSplit> find_traced_splits(const DeviceRecords& records,
                                                             const std::vector<QueueEvent>& events) {
  std::vector<const KernelActivity*> kernels;
  for (const KernelActivity& kernel : records.activity) kernels.push_back(&kernel);
  std::ranges::sort(kernels, {}, [](const KernelActivity* k) { return std::pair(k->correlation, k->start_ns); });
  const auto is_named = [&](const KernelActivity* kernel, std::string_view name) {
    const auto found = records.kernel_names.find(kernel->name);
    return found != records.kernel_names.end() && found->second == name;
  };

  std::vector<Bracket> brackets;
  std::map<std::pair<uint32_t, uint32_t>, size_t> open;  // by device and the ticket's remainder
  int64_t kernels_ns = 0;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const std::pair key(kernels[i]->device, kernels[i]->dynamic_shared_bytes);
    if (is_named(kernels[i], capture::kStartStampKernel)) {
      open[key] = brackets.size();
      brackets.push_back({i, 0, kernels_ns});
    } else if (!is_named(kernels[i], capture::kEndStampKernel)) {
      kernels_ns += static_cast<int64_t>(kernels[i]->duration_ns);
    } else if (const auto found = open.find(key); found != open.end()) {
      brackets[found->second].end = i;
      brackets[found->second].kernels_until_end_ns = kernels_ns;
      open.erase(found);
    }
  }

  std::unordered_map<uint64_t, TracedSplit> splits;
  size_t next = 0;
  const auto find = [&](const std::optional<capture::DeviceSplit>& stamped, bool is_all_reduce) {
    // Splits whose ops were not timed have brackets too.
    if (!stamped || stamped->ticket == 0 || stamped->device >= capture::kFirstVulkanDevice) return;
    for (size_t i = next - std::min(next, kLookAhead); i < std::min(next + kLookAhead, brackets.size()); ++i) {
      const Bracket& bracket = brackets[i];
      const KernelActivity& start = *kernels[bracket.start];
      if (bracket.end == 0 || start.dynamic_shared_bytes != stamped->ticket % capture::kTicketModulus) continue;
      TracedSplit& split = splits[stamped->ticket];
      split = {start.start_ns, {}, bracket.earlier_kernels_ns, bracket.kernels_until_end_ns};
      for (size_t k = bracket.start + 1; k < bracket.end; ++k) {
        const KernelActivity* kernel = kernels[k];
        // Other devices' work is launched between an all-reduce's stamps, and virtual devices have one number.
        const bool is_own = kernel->device == start.device && (!is_all_reduce || kernel->stream == start.stream);
        if (is_own && kernel->start_ns >= start.start_ns && kernel->start_ns <= kernels[bracket.end]->start_ns &&
            !is_named(kernel, capture::kEndStampKernel) && !is_named(kernel, capture::kStartStampKernel)) {
          split.kernels.push_back(kernel);
        }
      }
      std::ranges::stable_sort(split.kernels, {}, &KernelActivity::start_ns);
      next = std::max(next, i + 1);
      return;
    }
  };
  for (const QueueEvent& event : events) {
    find(event.stamped, false);
    for (const QueuedPart& part : event.parts) find(part.stamped, part.is_all_reduce);
  }
  return splits;
}

}  // namespace opscope::read
