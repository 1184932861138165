#include "read/capture/stream/backlog.h"

namespace opscope::read {
namespace {

// Enough to hold llama-bench's filling of the deepest context, which is known only by the steps after it.
constexpr size_t kMarginSteps = 64;
// A step that is still open after this many bytes of records was most likely killed, and must not hold up the rest.
constexpr size_t kMostHeldBytes = size_t{96} << 20;
// The sampler of call stacks sends them to the writer every half second, and later if it had symbols to read.
constexpr int64_t kSamplingDelayNs = 1'000'000'000;

}  // namespace

void Backlog::add(const ProcessChunk& chunk) {
  processes_.resize(std::max<size_t>(processes_.size(), chunk.process + 1));
  if (chunk.is_sampled) latest_records_ns_ = kSamplingDelayNs;
  Skimmer& skimmer = processes_[chunk.process].skimmer;
  open_since_.erase({skimmer.open_since_ns(), chunk.process});
  Held& held = held_.emplace_back(Held{skimmer.skim(chunk)});
  if (skimmer.open_since_ns() != INT64_MAX) open_since_.emplace(skimmer.open_since_ns(), chunk.process);
  held.open_since_ns = open_since_.empty() ? INT64_MAX : open_since_.begin()->first;
  for (const SkimmedChunk::Part& part : held.chunk.parts) {
    held.bytes += part.piece.bytes.size();
    uncut_.emplace_back(part.time_ns, part.decoded_bytes);
    uncut_bytes_ += part.decoded_bytes;
    has_api_calls_ = has_api_calls_ || part.kind == capture::StreamKind::kApi;
  }
  held_bytes_ += held.bytes;
  if (held_bytes_ < kMostHeldBytes || held.open_since_ns > held_[held_.size() / 2].chunk.written_ns) return;
  forget_open_steps(open_since_.begin()->second);
}

void Backlog::forget_open_steps(model::ProcessId process) {
  Skimmer& skimmer = processes_[process].skimmer;
  const int64_t since_ns = skimmer.open_since_ns();
  skimmer.forget_open_steps();
  open_since_.erase({since_ns, process});
  for (Held& held : held_) {
    if (held.open_since_ns == since_ns) held.open_since_ns = INT64_MAX;
  }
}

std::optional<int64_t> Backlog::end_of(size_t decoded_bytes) {
  if (uncut_bytes_ <= decoded_bytes) return std::nullopt;
  std::ranges::sort(uncut_);
  size_t sum = 0;
  for (const auto& [time_ns, bytes] : uncut_) {
    if ((sum += bytes) > decoded_bytes && time_ns > last_cut_ns_) return time_ns;
  }
  return std::nullopt;
}

// The margin lasts until the steps from before the cut have ended, their late records have been written, and enough
// other steps have begun. Returns how many chunks reach that far.
std::optional<size_t> Backlog::end_of_margin(int64_t cut_ns) const {
  std::optional<int64_t> ended_ns;
  size_t steps = 0;
  for (size_t i = 0; i < held_.size(); ++i) {
    const SkimmedChunk& chunk = held_[i].chunk;
    if (chunk.written_ns - kWritingDelayNs < cut_ns) continue;
    if (ended_ns) steps += chunk.steps_begun;
    if (!ended_ns && held_[i].open_since_ns >= cut_ns) ended_ns = chunk.written_ns;
    // A program that only queues kernels has no steps to wait for.
    const bool has_neighbours = steps >= kMarginSteps || held_bytes_ >= kMostHeldBytes;
    if (ended_ns && has_neighbours && chunk.written_ns >= *ended_ns + latest_records_ns_) return i + 1;
  }
  return std::nullopt;
}

// Returns how many chunks lie before the margin of the piece that starts at the cut.
size_t Backlog::start_of_margin(int64_t cut_ns) const {
  size_t first = 0;
  while (first < held_.size() && held_[first].chunk.written_ns + kWritingDelayNs < cut_ns) ++first;
  // A step that is under way at the cut is needed from its beginning, or its later graphs would pass for steps.
  int64_t since_ns = INT64_MAX;
  for (size_t i = first - std::min<size_t>(first, 1); i < held_.size(); ++i)
    since_ns = std::min(since_ns, held_[i].open_since_ns);
  size_t steps = 0;
  const auto lacks_steps = [&] { return steps < kMarginSteps && held_bytes_ < kMostHeldBytes; };
  while (first > 0 && (lacks_steps() || held_[first - 1].chunk.written_ns + kWritingDelayNs >= since_ns))
    steps += held_[--first].chunk.steps_begun;
  return first;
}

int64_t Backlog::cut_at(int64_t cut_ns, Recording& recording) {
  const bool takes_all = cut_ns == INT64_MAX;
  const size_t chunks = end_of_margin(cut_ns).value_or(held_.size());
  const int64_t written_ns = chunks == 0 ? INT64_MIN : held_[chunks - 1].chunk.written_ns;
  processes_.resize(recording.processes.size());
  for (RecordedProcess& recorded : recording.processes) {
    Process& process = processes_[recorded.index];
    recorded.own_from = process.last_cut;
    if (!takes_all) recorded.own_until = std::max(TickClock::of(recorded.last_chunk).ticks(cut_ns), process.last_cut);
    process.last_cut = takes_all ? 0 : recorded.own_until;
    process.skimmer.definitions.start_piece();
    if (takes_all) process.skimmer.forget_open_steps();
  }
  fill(recording, chunks);
  retire(takes_all ? held_.size() : start_of_margin(cut_ns));
  if (takes_all) open_since_.clear();
  std::erase_if(uncut_, [&](const auto& part) {
    if (part.first <= cut_ns) uncut_bytes_ -= part.second;
    return part.first <= cut_ns;
  });
  last_cut_ns_ = takes_all ? INT64_MIN : cut_ns;
  return written_ns;
}

void Backlog::fill(Recording& recording, size_t chunks) {
  std::map<uint32_t, std::pair<std::set<uint32_t>, std::set<uint64_t>>> named;  // graphs and plans, by process
  for (size_t i = 0; i < chunks; ++i) {
    SkimmedChunk& chunk = held_[i].chunk;
    RecordedProcess& process = recording.processes[chunk.process];
    if (!named.contains(chunk.process)) processes_[chunk.process].lasting.add_to(process);
    named[chunk.process].first.insert(chunk.graphs.begin(), chunk.graphs.end());
    named[chunk.process].second.insert(chunk.plans.begin(), chunk.plans.end());
    for (SkimmedChunk::Part& part : chunk.parts) {
      process.streams_of(part.kind)[part.lane].pieces.push_back(part.piece);
      part.piece.is_repeat = true;
    }
  }
  for (const auto& [index, ids] : named) {
    RecordedProcess& process = recording.processes[index];
    const Definitions& definitions = processes_[index].skimmer.definitions;
    process.queue_numbers = processes_[index].skimmer.queue_numbers;
    process.graphs = definitions.graphs_named(ids.first);
    process.events[LastingRecords::kSharedLane].pieces.push_back(
        StreamPiece::holding(definitions.plans_named(ids.second)));
  }
}

void Backlog::retire(size_t chunks) {
  std::map<uint32_t, uint32_t> oldest_segment;  // that each process may still use
  for (; chunks > 0; --chunks, held_.pop_front()) {
    const SkimmedChunk& chunk = held_.front().chunk;
    for (const SkimmedChunk::Part& part : chunk.parts) {
      if (part.kind == capture::StreamKind::kEvents)
        processes_[chunk.process].lasting.take_from(part.piece.bytes, part.lane);
    }
    held_bytes_ -= held_.front().bytes;
    oldest_segment[chunk.process] = chunk.segment;
  }
  // A thread moves to a new segment only between steps, so a later chunk may be of an older one.
  for (const Held& held : held_) {
    if (const auto oldest = oldest_segment.find(held.chunk.process); oldest != oldest_segment.end())
      oldest->second = std::min(oldest->second, held.chunk.segment);
  }
  for (const auto& [process, segment] : oldest_segment)
    processes_[process].skimmer.definitions.forget_before(segment - std::min(segment, 1U));
}

}  // namespace opscope::read
