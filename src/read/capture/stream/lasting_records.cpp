#include "read/capture/stream/lasting_records.h"

#include "capture/device_records.h"
#include "capture/event_records.h"
#include "capture/observer_records.h"

namespace opscope::read {

using namespace capture;

void LastingRecords::take_from(Bytes events, uint32_t lane) {
  for (RawRecord record; record.take_from(events);) {
    const Tag tag{record.tag};
    const auto keep = [&](uint32_t its_lane, uint64_t subject) {
      records_[{its_lane, tag, subject}].assign(record.whole.begin(), record.whole.end());
    };
    switch (tag) {
      case Tag::kThreadInfo: keep(lane, 0); break;
      case Tag::kBackendInfo: keep(lane, record.as<BackendInfo>().backend); break;
      case Tag::kStackFrame: keep(lane, record.as<StackFrame>().frame); break;
      case Tag::kKernelName: keep(kSharedLane, record.as<KernelName>().id); break;
      case Tag::kQueueDevice: keep(kSharedLane, record.as<QueueDevice>().device); break;
      case Tag::kBufferAlloc: keep(kSharedLane, record.as<BufferAlloc>().buffer); break;
      case Tag::kBufferFree: records_.erase({kSharedLane, Tag::kBufferAlloc, record.as<BufferFree>().buffer}); break;
      case Tag::kContextInfo: take_context(record); break;
      case Tag::kMark: take_mark(record); break;
      default: break;
    }
  }
}

void LastingRecords::take_context(const RawRecord& record) {
  const auto info = record.as<ContextInfo>();
  std::vector<uint8_t>& kept = records_[{kSharedLane, Tag::kContextInfo, info.context}];
  if (!kept.empty() && info.repeats(RawRecord{record.tag, kept}.as<ContextInfo>())) return;
  kept.assign(record.whole.begin(), record.whole.end());
  for (const uint64_t handle : {info.context, info.memory}) records_.erase({kSharedLane, Tag::kMark, handle});
}

// llama-bench's warm-up lies between a context's first two clearings, so those two tell a later piece that it is over.
void LastingRecords::take_mark(const RawRecord& record) {
  const auto mark = record.as<Mark>();
  if (mark.kind == MarkKind::kFreeContext) records_.erase({kSharedLane, Tag::kContextInfo, mark.handle});
  if (mark.kind != MarkKind::kClearMemory) return;
  std::vector<uint8_t>& kept = records_[{kSharedLane, Tag::kMark, mark.handle}];
  int count = 0;
  for_each_record(RecordSet<Mark>(), kept, [&](const Mark& /*earlier*/) { ++count; });
  if (count < 2) kept.insert(kept.end(), record.whole.begin(), record.whole.end());
}

void LastingRecords::add_to(RecordedProcess& process) const {
  std::map<uint32_t, std::vector<uint8_t>> of_lane;
  for (const auto& [key, bytes] : records_) std::ranges::copy(bytes, std::back_inserter(of_lane[std::get<0>(key)]));
  for (auto& [lane, bytes] : of_lane) {
    StreamPiece& piece = process.events[lane].pieces.emplace_back(StreamPiece::holding(std::move(bytes)));
    piece.is_repeat = true;
  }
}

}  // namespace opscope::read
