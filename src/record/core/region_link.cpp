#include "record/core/region_link.h"

#include <cstdlib>

#include "capture/settings.h"
#include "drain/window.h"
#include "record/core/clock.h"
#include "record/core/own_writer.h"
#include "record/core/process_facts.h"
#include "record/os/system.h"

namespace opscope::record {

drain::ProcessSetup configured_setup() {
  constexpr int64_t kDefaultSegmentNs = 30'000'000'000;
  drain::ProcessSetup setup{};
  const char* segment = std::getenv(capture::kSegmentVariable);
  const int64_t segment_ms = segment ? std::strtoll(segment, nullptr, 10) : 0;
  setup.segment_length_ns = segment_ms > 0 && segment_ms < 1'000'000'000 ? segment_ms * 1'000'000 : kDefaultSegmentNs;
  setup.window_to_ns = INT64_MAX;
  if (const char* window = std::getenv(capture::kWindowVariable)) {
    char* rest = nullptr;
    setup.window_from_ns = std::strtoll(window, &rest, 10);
    if (*rest == ':') setup.window_to_ns = std::strtoll(rest + 1, nullptr, 10);
  }
  return setup;
}

std::optional<RegionLink> RegionLink::claim(drain::Region& region, drain::ProcessSetup setup) {
  for (uint32_t index = 0; index < drain::kMaxProcesses; ++index) {
    auto expected = drain::SlotState::kFree;
    if (!region.states[index].compare_exchange_strong(expected, drain::SlotState::kBeingFilled)) continue;
    drain::ProcessSlot& slot = region.slots[index];
    setup.pid = process_id();
    setup.pid_for_writer = pid_for_writer_of(region);
    setup.clock = Clock::of_process;
    if (!region.start_signal.text().empty()) setup.window_from_ns = drain::kOnStartSignal;
    const int64_t now_ns = monotonic_ns();
    setup.opened_ns = drain::open_if_due(setup, slot.gate, now_ns) ? now_ns : 0;
    slot.setup = setup;
    slot.properties.size.store(
        static_cast<uint32_t>(describe_process(region.more_settings.text(), slot.properties.bytes)));
    region.states[index].store(drain::SlotState::kInUse, std::memory_order_release);
    region.wake_writer();
    return RegionLink{&region, &slot, index};
  }
  return std::nullopt;
}

void RegionLink::flush_and_wait() const {
  constexpr int64_t kPatienceNs = 2'000'000'000;
  constexpr int64_t kPatienceWithSilentWriterNs = 100'000'000;
  const uint32_t ticket = slot->flushes_asked.fetch_add(1) + 1;
  flush_if_on_writer_thread();
  region->wake_writer();
  const int64_t deadline_ns = monotonic_ns() + (region->has_writer() ? kPatienceNs : kPatienceWithSilentWriterNs);
  for (uint32_t done = 0; (done = slot->flushes_done.load()) < ticket;) {
    if (region->writer_seen_ns.load() == 0 || monotonic_ns() >= deadline_ns) return;
    drain::wait_while_equal(slot->flushes_done, done, deadline_ns);
  }
}

}  // namespace opscope::record
