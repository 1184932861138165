#include "drain/process_writer.h"

#include <chrono>
#include <utility>

#include "capture/observer_records.h"
#include "drain/machine_facts.h"

namespace opscope::drain {
namespace {

// A segment repeats its definitions, so it must be long enough for those not to matter.
constexpr size_t kSegmentBytes = size_t{8} << 20;
// No thread has this lane.
constexpr uint32_t kNotesLane = kMaxLanes;

}  // namespace

ProcessWriter::ProcessWriter(ProcessSlot& slot, uint32_t slot_index, ChunkSink& sink)
    : slot_(slot), slot_index_(slot_index), sink_(sink), setup_(slot.setup), window_(setup_, slot.gate) {
  if (setup_.pid_for_writer > 0) process_ = watch_process(setup_.pid_for_writer);
  machine_ = describe_machine(setup_.pid_for_writer);
  info_.pid = setup_.pid;
  info_.origin_ns = setup_.clock.origin_ns();
  info_.process_key = setup_.key();
}

void ProcessWriter::flush(std::span<const Observed> observed) {
  const uint32_t asked = slot_.flushes_asked.load();
  const Window::Change change = window_.advance(monotonic_ns());
  if (change == Window::Change::kOpened) announce_start();
  // A chunk after the process's end would tell a reader that it had gone on.
  if (!has_ended_ && slot_.gate.recording.load()) add_observed(observed);
  const bool ending = slot_.ending.exchange(false);
  has_ended_ = has_ended_ || ending;
  write_records(ending, change == Window::Change::kClosed || (ending && window_.opened_ns() == 0));
  if (change == Window::Change::kClosed) slot_.gate.recording.store(false);
  if (slot_.flushes_done.exchange(asked) != asked) wake_waiters(slot_.flushes_done);
}

void ProcessWriter::announce_start() {
  open_chunk(slot_.gate.segment.load(), false);
  if (!window_.is_whole_life()) sink_.chunk.add(capture::WindowBegin{window_.opened_ns()});
  write_chunk();
}

void ProcessWriter::add_observed(std::span<const Observed> observed) {
  for (const auto& [process_key, segment, records] : observed) {
    if (process_key == info_.process_key)
      add_piece({capture::kObserverLane, capture::StreamKind::kEvents, 0, records}, segment);
  }
}

void ProcessWriter::write_records(bool ending, bool closing) {
  const uint32_t current = slot_.gate.segment.load(std::memory_order_relaxed);
  if (slot_.gate.recording.load()) add_notes(current);
  sink_.blocks.drain(slot_index_, [&](const capture::Piece& piece, uint32_t block_segment) {
    // Barrier entries use no definitions, so any segment suits them.
    const bool defines = piece.kind == capture::StreamKind::kEvents || piece.kind == capture::StreamKind::kApi;
    add_piece(piece, defines ? block_segment : current);
  });
  if (ending || closing) {
    write_chunk();
    open_chunk(current, true);
    if (closing) sink_.chunk.add(capture::WindowEnd{});
    if (ending) sink_.chunk.add(capture::ProcessEnd{slot_.end_status.load()});
  }
  if (sink_.chunk.empty()) return;
  write_chunk();

  const int64_t now_ns = monotonic_ns();
  if (segment_bytes_ >= kSegmentBytes || now_ns - segment_start_ns_ >= setup_.segment_length_ns) {
    slot_.gate.segment.store(current + 1, std::memory_order_relaxed);
    segment_bytes_ = 0;
    segment_start_ns_ = now_ns;
  }
}

// Every segment has all notes so far, since earlier segments may be dropped.
void ProcessWriter::add_notes(uint32_t segment) {
  for (size_t i = 0; i < kMaxNotes; ++i) {
    const capture::Bytes note = slot_.notes[i].contents();
    if (!note.empty() && std::exchange(segments_with_note_[i], segment + 1) <= segment)
      add_piece({kNotesLane, capture::StreamKind::kEvents, 0, note}, segment);
  }
}

void ProcessWriter::add_piece(const capture::Piece& piece, uint32_t segment) {
  if (!sink_.chunk.empty() && segment == info_.segment && sink_.chunk.add(piece)) return;
  write_chunk();
  open_chunk(segment, false);
  sink_.chunk.add(piece);
}

void ProcessWriter::open_chunk(uint32_t segment, bool is_last) {
  const ClockAnchor now = setup_.clock.anchor();
  info_.segment = segment;
  info_.now_ticks = now.ticks;
  info_.now_ns = now.ns;
  info_.now_unix_ms = std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  info_.dropped_records = slot_.dropped_records.load(std::memory_order_relaxed);
  sink_.chunk.add(info_);
  ++info_.sequence;
  if (const auto usage = process_ ? process_->read_usage(is_last) : std::nullopt) sink_.chunk.add(*usage);
  if (segment < segments_described_) return;
  segments_described_ = segment + 1;
  for (const auto& [key, value] : machine_) sink_.chunk.add(capture::Property{key, value});
  capture::for_each_record(capture::RecordSet<capture::Property>(), slot_.properties.contents(),
                           [&](const capture::Property& property) { sink_.chunk.add(property); });
}

void ProcessWriter::write_chunk() {
  if (sink_.chunk.empty()) return;
  const capture::Bytes bytes = sink_.chunk.finish();
  segment_bytes_ += bytes.size();
  sink_.append(bytes);
}

}  // namespace opscope::drain
