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
  for (size_t i = 0; i < kernels.size(); ++i) {
    const std::pair key(kernels[i]->device, kernels[i]->dynamic_shared_bytes);
    if (is_named(kernels[i], capture::kStartStampKernel)) {
      open[key] = brackets.size();
      brackets.push_back({i, 0});
    } else if (const auto found = open.find(key);
               found != open.end() && is_named(kernels[i], capture::kEndStampKernel)) {
      brackets[found->second].end = i;
      open.erase(found);
    }
  }

  std::unordered_map<uint64_t, TracedSplit> splits;
  size_t next = 0;
  for (const QueueEvent& event : events) {
    // Splits whose ops were not timed have brackets too.
    if (!event.stamped || event.stamped->device >= capture::kFirstVulkanDevice) continue;
    for (size_t i = next - std::min(next, kLookAhead); i < std::min(next + kLookAhead, brackets.size()); ++i) {
      const KernelActivity& start = *kernels[brackets[i].start];
      if (brackets[i].end == 0 || start.dynamic_shared_bytes != event.stamped->ticket % capture::kTicketModulus)
        continue;
      TracedSplit& split = splits[event.stamped->ticket];
      split.start_ns = start.start_ns;
      const uint64_t end_ns = kernels[brackets[i].end]->start_ns;
      for (size_t k = brackets[i].start + 1; k < brackets[i].end; ++k) {
        const KernelActivity* kernel = kernels[k];
        const bool inside =
            kernel->device == start.device && kernel->start_ns >= start.start_ns && kernel->start_ns <= end_ns;
        if (inside && !is_named(kernel, capture::kEndStampKernel) && !is_named(kernel, capture::kStartStampKernel)) {
          split.kernels.push_back(kernel);
        }
      }
      std::ranges::stable_sort(split.kernels, {}, &KernelActivity::start_ns);
      next = std::max(next, i + 1);
      break;
    }
  }
  return splits;
}

}  // namespace opscope::read
