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
  uint32_t tag = 0;  // its ticket's remainder
  int64_t duration_ns = 0;
};

struct StampedSplit {
  uint64_t ticket = 0;
  bool is_all_reduce = false;
};

std::vector<StampedSplit> stamped_splits_of(const std::vector<QueueEvent>& events) {
  std::vector<StampedSplit> splits;
  // Splits whose ops were not timed have brackets too.
  const auto add = [&](const std::optional<capture::DeviceSplit>& stamped, bool is_all_reduce) {
    if (stamped && stamped->ticket != 0 && stamped->device < capture::kFirstVulkanDevice)
      splits.push_back({stamped->ticket, is_all_reduce});
  };
  for (const QueueEvent& event : events) {
    add(event.stamped, false);
    for (const QueuedPart& part : event.parts) add(part.stamped, part.is_all_reduce);
  }
  return splits;
}

// The ticket's bracket near `next`, which then moves past it. Null if there is none.
const Bracket* take_bracket(const std::vector<Bracket>& brackets, uint64_t ticket, size_t& next) {
  for (size_t i = next - std::min(next, kLookAhead); i < std::min(next + kLookAhead, brackets.size()); ++i) {
    if (brackets[i].end == 0 || brackets[i].tag != ticket % capture::kTicketModulus) continue;
    next = std::max(next, i + 1);
    return &brackets[i];
  }
  return nullptr;
}

// The tracer delivers late, so a piece of a capture may begin with the brackets of splits that are in the piece before,
// and tags repeat. The right start is the one from which the brackets last as long as the splits' own stamps say.
size_t place_of_first_bracket(const std::vector<Bracket>& brackets, std::span<const StampedSplit> splits,
                              const DeviceRecords& records) {
  constexpr size_t kComparedSplits = 64;
  constexpr int64_t kWorstMismatchNs = 20'000;
  std::pair best(INT64_MAX, size_t{0});
  for (size_t place = 0; place < brackets.size(); place += kLookAhead) {
    int64_t mismatch_ns = 0;
    size_t next = place;
    for (const StampedSplit& split : splits.first(std::min(splits.size(), kComparedSplits))) {
      const Bracket* bracket = take_bracket(brackets, split.ticket, next);
      const std::vector<int64_t>* stamps = records.stamps_of(split.ticket);
      const int64_t stamped_ns = stamps ? (*stamps)[capture::stamp::kEnd] - (*stamps)[capture::stamp::kStart] : 0;
      mismatch_ns +=
          bracket ? std::min(std::abs(bracket->duration_ns - stamped_ns), kWorstMismatchNs) : 2 * kWorstMismatchNs;
    }
    best = std::min(best, {mismatch_ns, place});
  }
  return best.second;
}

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
      brackets.push_back({i, 0, kernels_ns, 0, key.second});
    } else if (!is_named(kernels[i], capture::kEndStampKernel)) {
      kernels_ns += static_cast<int64_t>(kernels[i]->duration_ns);
    } else if (const auto found = open.find(key); found != open.end()) {
      brackets[found->second].end = i;
      brackets[found->second].kernels_until_end_ns = kernels_ns;
      brackets[found->second].duration_ns =
          static_cast<int64_t>(kernels[i]->start_ns - kernels[brackets[found->second].start]->start_ns);
      open.erase(found);
    }
  }

  std::unordered_map<uint64_t, TracedSplit> splits;
  const std::vector<StampedSplit> stamped = stamped_splits_of(events);
  size_t next = place_of_first_bracket(brackets, stamped, records);
  for (const auto [ticket, is_all_reduce] : stamped) {
    const Bracket* bracket = take_bracket(brackets, ticket, next);
    if (!bracket) continue;
    const KernelActivity& start = *kernels[bracket->start];
    TracedSplit& split = splits[ticket];
    split = {start.start_ns, {}, bracket->earlier_kernels_ns, bracket->kernels_until_end_ns};
    for (size_t k = bracket->start + 1; k < bracket->end; ++k) {
      const KernelActivity* kernel = kernels[k];
      // Other devices' work is launched between an all-reduce's stamps, and virtual devices have one number.
      const bool is_own = kernel->device == start.device && (!is_all_reduce || kernel->stream == start.stream);
      if (is_own && kernel->start_ns >= start.start_ns && kernel->start_ns <= kernels[bracket->end]->start_ns &&
          !is_named(kernel, capture::kEndStampKernel) && !is_named(kernel, capture::kStartStampKernel)) {
        split.kernels.push_back(kernel);
      }
    }
    std::ranges::stable_sort(split.kernels, {}, &KernelActivity::start_ns);
  }
  return splits;
}

}  // namespace opscope::read
