#include "read/capture/stream/skimmer.h"

#include <utility>

#include "capture/device_records.h"
#include "capture/event_records.h"
#include "read/capture/host/barrier_cursor.h"

namespace opscope::read {
namespace {

using namespace capture;

// The memory that a stream comes to take. A leader's entry of three varints becomes a span, a thread's time and a
// sample, 44 bytes in all. A worker's of two becomes a thread's time. A stamp of 2 bytes becomes a number and a span.
constexpr size_t kBytesPerLeaderVarint = 15;
constexpr size_t kBytesPerWorkerVarint = 4;
constexpr size_t kBytesPerStampByte = 22;
constexpr size_t kBytesPerEventByte = 10;

bool may_hold_control(Bytes entries) {
  constexpr std::array<char, 2> kPoolControl = {0, static_cast<char>(Control::kPool)};
  const std::string_view text(reinterpret_cast<const char*>(entries.data()), entries.size());
  return text.find({kPoolControl.data(), kPoolControl.size()}) != std::string_view::npos;
}

// A leader names its pool in every graph, and each of its entries and controls is three varints. So the last control is
// quickest found from the end.
std::optional<uint64_t> last_pool_of_leader(Bytes entries) {
  const uint8_t* end = entries.data() + entries.size();
  int varints = 0;
  for (size_t place = entries.size(); place-- > 0;) {
    const bool starts_varint = place == 0 || entries[place - 1] < 0x80;
    varints += starts_varint ? 1 : 0;
    if (varints < 3) continue;
    varints = 0;
    if (entries[place] != 0 || entries[place + 1] != static_cast<uint8_t>(Control::kPool)) continue;
    const uint8_t* value = &entries[place + 2];
    if (uint64_t pool = 0; get_varint(value, end, pool)) return pool;
  }
  return std::nullopt;
}

}  // namespace

SkimmedChunk Skimmer::skim(const ProcessChunk& chunk) {
  SkimmedChunk skimmed{chunk.process, chunk.info.segment, chunk.info.now_ns, 0, {}, {}, {}};
  const TickClock clock = TickClock::of(chunk.info);
  for (const Piece& piece : chunk.pieces) {
    StreamState& stream = streams_[{piece.lane, piece.kind}];
    const bool after_gap = std::exchange(stream.gaps_seen, chunk.gaps) != chunk.gaps;
    SkimmedChunk::Part& part = skimmed.parts.emplace_back(SkimmedChunk::Part{piece.lane, piece.kind, {}});
    if (piece.kind == StreamKind::kEvents) {
      if (after_gap) steps_.erase(piece.lane);
      skim_events(piece, clock, skimmed, part);
    } else {
      part.piece = StreamPiece::holding({piece.bytes.begin(), piece.bytes.end()});
      part.time_ns = clock.ns(piece.base_ticks);
      const auto varints = std::ranges::count_if(piece.bytes, [](uint8_t byte) { return byte < 0x80; });
      part.decoded_bytes = static_cast<size_t>(varints) *
                           (piece.kind == StreamKind::kLeader ? kBytesPerLeaderVarint : kBytesPerWorkerVarint);
    }
    part.time_ns = std::min(part.time_ns, skimmed.written_ns);
    part.piece.base_ticks = piece.base_ticks;
    part.piece.after_gap = after_gap;
    part.piece.pool = stream.pool;
    part.piece.thread_index = stream.thread_index;
    if (piece.kind == StreamKind::kLeader) stream.pool = last_pool_of_leader(piece.bytes).value_or(stream.pool);
    if (piece.kind != StreamKind::kWorker || !may_hold_control(piece.bytes)) continue;
    BarrierCursor cursor({&part.piece, 1}, false);
    while (!cursor.done()) cursor.advance();
    stream.pool = cursor.pool();
    stream.thread_index = cursor.thread_index();
  }
  if (chunk.ends_process) forget_open_steps();
  return skimmed;
}

void Skimmer::skim_events(const Piece& piece, const TickClock& clock, SkimmedChunk& chunk, SkimmedChunk::Part& part) {
  LatestStep& step = steps_[piece.lane];
  const size_t steps_before = chunk.steps_begun;
  const auto begin_step = [&](Ticks time) {
    step = {clock.ns(time)};
    ++chunk.steps_begun;
  };
  std::vector<uint8_t> kept;
  kept.reserve(piece.bytes.size());
  Bytes rest = piece.bytes;
  for (RawRecord record; record.take_from(rest);) {
    if (Definitions::is_part_of_one(record.tag)) {
      part.decoded_bytes += definitions.take(record, piece.lane, chunk.segment);
      continue;
    }
    kept.insert(kept.end(), record.whole.begin(), record.whole.end());
    const Tag tag{record.tag};
    part.decoded_bytes += record.whole.size() * (tag == Tag::kDeviceStamps ? kBytesPerStampByte : kBytesPerEventByte);
    switch (tag) {
      case Tag::kCallBegin:
        begin_step(record.as<CallBegin>().time);
        step.in_call = true;
        break;
      case Tag::kGraphBegin:
        if (!step.in_call) begin_step(record.as<GraphBegin>().time);
        step.in_graph = true;
        break;
      case Tag::kGap:
      case Tag::kCallEnd: step.in_call = step.in_graph = false; break;
      case Tag::kGraphEnd: step.in_graph = false; break;
      case Tag::kSplitBegin: {
        const auto split = record.as<SplitBegin>();
        chunk.graphs.insert(split.graph);
        if (asynchronous_backends_.contains(split.backend)) unawaited_since_ns_ = step.start_ns;
        break;
      }
      case Tag::kWait: unawaited_since_ns_ = INT64_MAX; break;
      case Tag::kSplitEnd: chunk.graphs.insert(record.as<SplitEnd>().graph); break;
      case Tag::kSplitPart: chunk.graphs.insert(record.as<SplitPart>().graph); break;
      case Tag::kDeviceSplit: chunk.plans.insert(record.as<DeviceSplit>().plan); break;
      case Tag::kBackendInfo: {
        const auto info = record.as<BackendInfo>();
        queue_numbers.number_of(info.backend, info.name);
        asynchronous_backends_.erase(info.backend);
        if (info.asynchronous) asynchronous_backends_.insert(info.backend);
        break;
      }
      default: break;
    }
  }
  // What is left is malformed, which the decoding counts.
  kept.insert(kept.end(), rest.begin(), rest.end());
  kept.shrink_to_fit();
  part.piece = StreamPiece::holding(std::move(kept));
  const bool is_at_work = chunk.steps_begun > steps_before || step.in_call || step.in_graph;
  part.time_ns = is_at_work ? step.start_ns : chunk.written_ns;
}

int64_t Skimmer::open_since_ns() const {
  int64_t since_ns = INT64_MAX;
  for (const auto& [lane, step] : steps_) {
    if (step.in_call || step.in_graph) since_ns = std::min(since_ns, step.start_ns);
  }
  return since_ns;
}

}  // namespace opscope::read
