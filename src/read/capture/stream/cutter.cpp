#include "read/capture/stream/cutter.h"

#include <fmt/format.h>

#include <utility>

#include "base/error.h"

namespace opscope::read {
namespace {

using namespace capture;

// Sizes in the file, as fractions of the memory for one piece. By default they are 1, 2 and 10 MiB.
constexpr size_t kHeadsPerPiece = 40;
constexpr size_t kTailsPerPiece = 20;
constexpr size_t kShortCapturesPerPiece = 4;

// Chunks that are further out of order than this are of two captures that were joined.
constexpr int64_t kMostDisorderNs = 1'000'000'000;

}  // namespace

Cutter::Cutter(const StoredBytes& file, model::TimeRange window, size_t piece_bytes)
    : scanner_(file),
      finder_(file),
      file_bytes_(file.size),
      window_(window),
      piece_bytes_(piece_bytes),
      may_skip_(file.size > piece_bytes / kShortCapturesPerPiece) {
  if (finder_.is_in_order(kMostDisorderNs)) return;
  // These are captures that were joined, and the clock starts with whichever began first.
  may_skip_ = false;
  for (ChunkScanner all(file); const std::optional<Bytes> records = all.next();) {
    if (const std::optional<ChunkInfo> info = info_of(*records)) facts_.note_origin(info->origin_ns);
  }
}

int64_t Cutter::monotonic(int64_t ns) { return std::clamp<int64_t>(ns, 0, INT64_MAX / 2) + facts_.zero_ns(); }

Recording Cutter::next() {
  while (stretch_ != Stretch::kTail) {
    if (!cut_ns_) choose_cut();
    const bool can_cut_now =
        cut_ns_ && can_cut() && (backlog_.can_cut_at(*cut_ns_) || scanner_.offset() == file_bytes_);
    if (can_cut_now) {
      const int64_t cut_ns = *std::exchange(cut_ns_, std::nullopt);
      Recording recording = cut_at(cut_ns, false);
      if (may_skip_ && cut_ns >= monotonic(window_.until_ns)) stretch_ = Stretch::kTail;
      // What was read only for its definitions need not be decoded.
      if (!has_skipped_ || written_ns_ >= monotonic(window_.from_ns)) return recording;
      facts_.put_back_losses(recording.run);
    } else if (std::exchange(ends_stretch_, false) || jumps_to_window()) {
      cut_ns_.reset();
      return cut_at(INT64_MAX, false);
    } else if (!read_chunk()) {
      return cut_at(INT64_MAX, true);
    }
  }
  // The steps after the window belong to no piece.
  facts_.put_back_losses(cut_at(INT64_MAX, false).run);
  read_tail();
  return cut_at(INT64_MAX, true);
}

Cutter Cutter::without_window() const {
  constexpr size_t kSmallPiecesPerPiece = 4;
  Cutter rest = *this;
  rest.stretch_ = Stretch::kWindow;
  rest.window_.until_ns = INT64_MAX;
  rest.piece_bytes_ = std::max<size_t>(piece_bytes_ / kSmallPiecesPerPiece, 1);
  return rest;
}

void Cutter::choose_cut() {
  cut_ns_ = backlog_.end_of(piece_bytes_);
  if (!may_skip_ || stretch_ != Stretch::kWindow || window_.until_ns == INT64_MAX) return;
  const int64_t end_ns = monotonic(window_.until_ns);
  if (cut_ns_ > end_ns || (!cut_ns_ && backlog_.can_cut_at(end_ns))) cut_ns_ = end_ns;
}

bool Cutter::read_chunk() {
  const std::optional<Bytes> records = scanner_.next();
  if (!records) return false;
  const std::optional<ChunkInfo> info = info_of(*records);
  if (info && info->process_key != kLauncherKey) {
    if (backlog_.last_cut_ns() > 0 && info->now_ns < backlog_.last_cut_ns() - kMostDisorderNs) {
      scanner_.seek(scanner_.chunk_offset());
      return ends_stretch_ = true;
    }
    if (!facts_.has_met_since_jump(info->process_key)) {
      for (const size_t offset : finder_.history_of(*info, head_end_, scanner_.chunk_offset()))
        take(finder_.chunk_at(offset));
    }
  }
  take(*records);
  return true;
}

void Cutter::take(Bytes records) {
  has_chunks_ = true;
  if (const ProcessChunk chunk = facts_.add_chunk(records); chunk.process != model::kNone) backlog_.add(chunk);
}

bool Cutter::jumps_to_window() {
  // The capture's clock starts with the first record of a process, which may come after a long delay.
  if (stretch_ != Stretch::kHead || scanner_.offset() < piece_bytes_ / kHeadsPerPiece || !facts_.has_processes())
    return false;
  stretch_ = Stretch::kWindow;
  if (!may_skip_ || !can_cut() || window_.from_ns <= 0) return false;
  head_end_ = scanner_.offset();
  const size_t offset = std::min(finder_.offset_at(monotonic(window_.from_ns)), tail_offset());
  if (offset < head_end_ + piece_bytes_ / kShortCapturesPerPiece) return false;
  scanner_.seek(offset);
  facts_.note_jump();
  return has_skipped_ = true;
}

size_t Cutter::tail_offset() const {
  return file_bytes_ -
         std::min(file_bytes_, std::max(piece_bytes_ / kTailsPerPiece, kMaxChunkBytes + kMaxChunkBytes / 2));
}

void Cutter::read_tail() {
  if (may_skip_ && scanner_.offset() < tail_offset()) {
    scanner_.seek(tail_offset());
    facts_.note_jump();
  }
  while (const std::optional<Bytes> records = scanner_.next()) facts_.add_chunk(*records);
}

int64_t Cutter::read_wall_ns() {
  while (scanner_.offset() < piece_bytes_ / kHeadsPerPiece || !facts_.has_processes()) {
    const std::optional<Bytes> records = scanner_.next();
    if (!records) break;
    facts_.add_chunk(*records);
  }
  read_tail();
  return facts_.wall_ns();
}

Recording Cutter::cut_at(int64_t cut_ns, bool is_last) {
  Recording recording = facts_.describe(cut_ns, is_last);
  recording.is_first = std::exchange(is_first_, false);
  written_ns_ = backlog_.cut_at(cut_ns, recording);
  if (!is_last) return recording;
  add_damage(recording.run);
  if (has_skipped_) {
    recording.run.add_note("start-skipped",
                           "Most of what lies before --from was not read. Requests and later contexts are numbered as "
                           "they were met, and memory may count buffers that had been freed.");
  }
  return recording;
}

void Cutter::add_damage(model::Run& run) const {
  const std::string newer = fmt::format("format version {}, and this opscope reads version {}; update opscope",
                                        scanner_.newer_version(), kFormatVersion);
  if (!has_chunks_) {
    throw base::broken_input(scanner_.newer_version() ? "the capture has " + newer
                             : scanner_.cut_short()
                                 ? "the capture is cut short within its first chunk; copy it again"
                                 : "no chunk of the capture passes its checksum; copy it again, in binary mode");
  }
  if (scanner_.newer_version()) run.add_note("newer-format", "Part of the capture was skipped: it has " + newer + ".");
  run.count_lost("unreadable_bytes", static_cast<int64_t>(scanner_.unreadable_bytes()));
  if (scanner_.unreadable_bytes() > 0)
    run.why_incomplete = scanner_.cut_short() ? "the file is cut short" : "part of the file is damaged";
}

}  // namespace opscope::read
