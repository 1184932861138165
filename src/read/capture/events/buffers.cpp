#include "read/capture/events/buffers.h"

#include <algorithm>

#include "capture/event_records.h"

namespace opscope::read {

Buffers::Buffers(const RecordedProcess& process, model::Trace& trace) : trace_(trace), process_(process) {
  using namespace capture;
  process.for_each_event(RecordSet<BufferFree>(), [&](const BufferFree& freed) {
    changes_[{freed.buffer, process.clock.ns(freed.time)}] = model::kNone;
  });
  process.for_each_event(RecordSet<BufferAlloc>(), [&](const BufferAlloc& made) {
    const uint32_t index = add(made.buffer, process.clock.ns(made.time), made.name, made.bytes, made.on_host);
    trace.buffers[index].serial = process.serial_of(made.buffer, made.time);
  });
}

uint32_t Buffers::add(uint64_t handle, int64_t time_ns, std::string_view name, uint64_t bytes, bool on_host) {
  const auto index = static_cast<uint32_t>(trace_.buffers.size());
  model::Buffer& buffer = trace_.buffers.emplace_back();
  buffer.name = trace_.strings.intern(name);
  buffer.process = process_.index;
  buffer.bytes = static_cast<int64_t>(std::min(bytes, uint64_t{1} << 50));
  buffer.allocated_ns = time_ns;
  buffer.on_host = on_host;
  const auto entry = changes_.insert_or_assign({handle, time_ns}, index).first;
  if (const auto next = std::next(entry); next != changes_.end() && next->first.first == handle) {
    buffer.freed_ns = next->first.second;
  }
  // A handle that is used again was freed, even if that was not seen.
  if (entry != changes_.begin()) {
    const auto& [key, earlier] = *std::prev(entry);
    if (key.first == handle && earlier != model::kNone) trace_.buffers[earlier].freed_ns = time_ns;
  }
  return index;
}

uint32_t Buffers::resolve(const capture::GraphBuffer& seen, int64_t time_ns) {
  uint32_t index = model::kNone;
  if (const auto after = changes_.upper_bound({seen.buffer, time_ns}); after != changes_.begin()) {
    const auto& [key, buffer] = *std::prev(after);
    if (key.first == seen.buffer) index = buffer;
  }
  if (index == model::kNone || static_cast<uint64_t>(trace_.buffers[index].bytes) != seen.bytes) {
    index = add(seen.buffer, time_ns, seen.name, seen.bytes, seen.on_host);
    trace_.buffers[index].serial = process_.serial_of(seen.buffer, ~seen.bytes);
  }
  if (seen.usage <= 2) trace_.buffers[index].usage = static_cast<model::BufferUsage>(seen.usage);
  return index;
}

}  // namespace opscope::read
