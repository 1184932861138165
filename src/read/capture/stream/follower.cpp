#include "read/capture/stream/follower.h"

#include <utility>

#include "base/error.h"

namespace opscope::read {
namespace {

constexpr int64_t kSettlingNs = 1'000'000'000;
constexpr int64_t kLivePieceNs = 1'000'000'000;
// A process that is killed cannot say so, and its last step must not hold up the other processes for ever.
constexpr int64_t kLongestSilenceNs = 60'000'000'000;

}  // namespace

std::optional<Recording> Follower::next(int64_t clock_ns) {
  bool is_replaced = false;
  const capture::StoredBytes bytes = file_.look(is_replaced);
  // --keep-last has dropped the beginning. The chunks that are then met twice count once.
  if (is_replaced) offset_ = ChunkFinder(bytes).offset_at(newest_ns_ - kSettlingNs);
  if (look_back_ns_) skip_old_part(bytes);
  const int64_t newest_before_ns = newest_ns_;
  const bool is_behind = read_a_second(bytes);
  if (newest_ns_ > newest_before_ns) newest_written_at_ns_ = clock_ns - (file_.age_ns ? file_.age_ns() : 0);
  if (file_.done_until) file_.done_until(offset_);
  if (backlog_.has_api_calls() || facts_.has_experiments())
    throw base::usage_error("a run with an experiment, or with calls of the C API, can be read only once it has ended");
  if (!facts_.has_processes()) return std::nullopt;
  known_until_ns_ = std::max(known_until_ns_, facts_.zero_ns());

  now_ns_ = newest_ns_ + (is_behind ? 0 : clock_ns - newest_written_at_ns_);
  const int64_t settled_ns = settled_until(now_ns_);
  // The writer may only be held up, so what lies after its newest chunk is never given out as empty.
  const int64_t cut_ns = std::min(settled_ns, newest_ns_ + 1);
  const bool has_rest = last_cut_ns_ <= newest_ns_;
  if (!has_rest) known_until_ns_ = std::max(known_until_ns_, settled_ns);
  if (!has_rest || (cut_ns <= newest_ns_ && cut_ns < last_cut_ns_ + kLivePieceNs)) return std::nullopt;
  return cut_at(cut_ns);
}

// The launcher's chunk comes first, and has the command and the roofs.
void Follower::skip_old_part(const capture::StoredBytes& bytes) {
  const int64_t look_back_ns = std::exchange(look_back_ns_, std::nullopt).value_or(0);
  capture::ChunkScanner scanner(bytes);
  scanner.seek(bytes.size - std::min(bytes.size, 2 * capture::kMaxChunkBytes));
  int64_t end_ns = 0;
  while (const std::optional<capture::Bytes> records = scanner.next()) {
    const std::optional<capture::ChunkInfo> info = info_of(*records);
    if (info && info->process_key != capture::kLauncherKey) end_ns = std::max(end_ns, info->now_ns);
  }
  scanner.seek(0);
  while (const std::optional<capture::Bytes> records = scanner.next()) {
    const std::optional<capture::ChunkInfo> info = info_of(*records);
    if (info && info->process_key != capture::kLauncherKey) {
      if (info->now_ns >= end_ns - look_back_ns) return;
      break;
    }
    take(*records);
    head_end_ = offset_ = scanner.offset();
  }
  if (end_ns == 0) return;
  last_cut_ns_ = from_ns_ = end_ns - look_back_ns;
  offset_ = ChunkFinder(bytes).offset_at(from_ns_);
  facts_.note_jump();
}

// Returns whether it stopped before the end of the file.
bool Follower::read_a_second(const capture::StoredBytes& bytes) {
  if (offset_ >= bytes.size) return false;
  capture::ChunkScanner scanner(bytes);
  scanner.seek(offset_);
  while (const std::optional<capture::Bytes> records = scanner.next()) {
    const std::optional<capture::ChunkInfo> info = info_of(*records);
    if (info && info->process_key != capture::kLauncherKey && !facts_.has_met_since_jump(info->process_key)) {
      ChunkFinder finder(bytes);
      for (const size_t earlier : finder.history_of(*info, head_end_, scanner.chunk_offset()))
        take(finder.chunk_at(earlier));
    }
    take(*records);
    offset_ = scanner.offset();
    if (facts_.has_processes() && settled_until(newest_ns_) >= last_cut_ns_ + kLivePieceNs) return true;
  }
  return false;
}

void Follower::take(capture::Bytes records) {
  const ProcessChunk chunk = facts_.add_chunk(records);
  if (chunk.process != model::kNone) {
    backlog_.add(chunk);
    busy_processes_[chunk.process] = {chunk.info.now_ns, backlog_.busy_since_ns(chunk.process)};
  }
  // The launcher's last chunk is news too: only that tells of a program that was killed.
  if (!facts_.has_processes() || (chunk.process == model::kNone && facts_.last_written_ns() == newest_ns_)) return;
  newest_ns_ = facts_.last_written_ns();
  has_ended_ = chunk.process == model::kNone && facts_.has_run_end();
  std::erase_if(busy_processes_, [](const auto& entry) { return entry.second.busy_since_ns == INT64_MAX; });
  Activity& all = chunks_.emplace_back(Activity{newest_ns_});
  for (const auto& [process, activity] : busy_processes_)
    all.busy_since_ns = std::min(all.busy_since_ns, activity.busy_since_ns);
}

void Follower::forget_silent_processes(int64_t now_ns) {
  std::erase_if(busy_processes_, [&](const auto& entry) {
    if (now_ns - entry.second.written_ns < (has_ended_ ? kSettlingNs : kLongestSilenceNs)) return false;
    backlog_.forget_open_steps(entry.first);
    for (Activity& chunk : chunks_) {
      if (chunk.busy_since_ns == entry.second.busy_since_ns) chunk.busy_since_ns = INT64_MAX;
    }
    return true;
  });
}

int64_t Follower::settled_until(int64_t now_ns) {
  forget_silent_processes(now_ns);
  const int64_t old_ns = now_ns - kSettlingNs;
  while (chunks_.size() > 1 && chunks_[1].written_ns <= old_ns) chunks_.pop_front();
  const Activity& settled = chunks_.front();
  if (settled.written_ns > old_ns) return 0;
  return std::min(settled.busy_since_ns, chunks_.size() == 1 ? old_ns : settled.written_ns - kWritingDelayNs);
}

Recording Follower::cut_at(int64_t cut_ns) {
  Recording recording = facts_.describe(cut_ns, false);
  recording.is_first = false;
  // The command has left a server in the background, or a new run has replaced the file.
  if (!has_ended_) recording.run.exit_status.reset();
  backlog_.cut_at(cut_ns, recording);
  uint64_t dropped_records = 0;
  for (RecordedProcess& process : recording.processes) {
    dropped_records += process.last_chunk.dropped_records;
    // Its earlier chunks were read for their definitions alone.
    if (from_ns_ > process.last_chunk.origin_ns && process.own_from == 0)
      process.own_from = std::min(TickClock::of(process.last_chunk).ticks(from_ns_), process.own_until);
  }
  recording.run.count_lost("dropped_records",
                           static_cast<int64_t>(dropped_records - std::exchange(dropped_records_, dropped_records)));
  last_cut_ns_ = cut_ns;
  known_until_ns_ = std::max(known_until_ns_, cut_ns);
  return recording;
}

}  // namespace opscope::read
