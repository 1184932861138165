#include "launch/size_limit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <utility>

#include "drain/tick_clock.h"
#include "launch/helper_process.h"
#include "launch/linux/chunk_list.h"

namespace opscope::launch {
namespace {

using namespace capture;

// What is read and summed at a time, which bounds the memory.
constexpr int64_t kLargestStepBytes = 32 << 20;
// Minutes of a server, which is longer than nearly any request.
constexpr size_t kFollowingBytes = 8 << 20;

size_t step_bytes_for(const SizeLimit& limit) {
  return static_cast<size_t>(std::min(limit.bytes / 8, kLargestStepBytes));
}

// Early enough for the file to grow on while a step is summed.
size_t threshold_bytes_for(const SizeLimit& limit) { return static_cast<size_t>(limit.bytes) - step_bytes_for(limit); }

bool punch_hole(int file, size_t from, size_t until) {
  return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(from),
                   static_cast<off_t>(until - from)) == 0;
}

void append(std::vector<uint8_t>& all, Bytes bytes) { all.insert(all.end(), bytes.begin(), bytes.end()); }

// The chunks before the hole, and where the file goes on after it.
struct Head {
  std::vector<uint8_t> chunks;
  size_t rest_offset = 0;
};

Head read_head(int file) {
  constexpr size_t kMostMarkerBytes = 4096;
  const std::vector<uint8_t> start = read_from(file, 0, kMostMarkerBytes);
  ChunkScanner scanner(start);
  Head head;
  for_each_record(RecordSet<Hole>(), scanner.next().value_or(Bytes()), [&](const Hole& hole) {
    head = {read_from(file, scanner.offset(), hole.bytes_before), hole.end_offset};
  });
  return head;
}

// Each process that is still at work in the new chunks keeps its latest segment, which goes on beyond them.
DividedChunks divide(const std::vector<StoredChunk>& chunks, const uint8_t* first_new_byte) {
  std::map<uint64_t, uint32_t> latest_segments;
  for (const StoredChunk& chunk : chunks) {
    if (chunk.bytes.data() < first_new_byte) continue;
    uint32_t& latest = latest_segments[chunk.info.process_key];
    latest = std::max(latest, chunk.info.segment);
  }
  return divide_chunks(chunks, std::move(latest_segments));
}

// What takes the place of the file up to `rest_offset`. `before` is the file up to there, and `following` some more.
//
// A batch or a request may be running at the cut, and neither part alone holds all of it. So the totals are not those
// of the dropped chunks, but what a report loses with them. Both reports also see what follows, and end alike.
std::vector<uint8_t> make_head(const DividedChunks& divided, Bytes before, Bytes following, size_t rest_offset,
                               const SizeLimit& limit) {
  const int64_t start_ns = std::ranges::find(divided.kept, false, &StoredChunk::is_launchers)->info.now_ns;
  ChunkBuilder builder;
  mark_start(builder, start_ns);
  std::vector<uint8_t> with_dropped(before.begin(), before.end());
  std::vector<uint8_t> without_dropped;
  append(without_dropped, builder.finish());
  for (const StoredChunk& chunk : divided.kept) append(without_dropped, chunk.bytes);
  append(with_dropped, following);
  append(without_dropped, following);
  mark_start(builder, start_ns);
  limit.sum_up(with_dropped, without_dropped, builder);
  std::vector<uint8_t> chunks;
  append(chunks, builder.finish());
  for (const StoredChunk& chunk : divided.kept) append(chunks, chunk.bytes);
  builder.add(ChunkInfo{kLauncherKey, static_cast<uint32_t>(getpid()), 0, 0, start_ns});
  builder.add(Hole{chunks.size(), rest_offset});
  std::vector<uint8_t> head;
  append(head, builder.finish());
  append(head, chunks);
  return head;
}

// Returns false if the next `step_bytes` of the file hold too little that can go.
bool drop_step(int file, const Head& old, size_t step_bytes, const SizeLimit& limit) {
  std::vector<uint8_t> bytes = old.chunks;
  append(bytes, read_from(file, old.rest_offset, step_bytes));
  const std::vector<StoredChunk> chunks = list_chunks(bytes);
  const uint8_t* first_new_byte = bytes.data() + old.chunks.size();
  const DividedChunks divided = divide(chunks, first_new_byte);
  const auto is_of_process = [](const StoredChunk& chunk) { return !chunk.is_launchers(); };
  if (std::ranges::none_of(divided.dropped, is_of_process) || std::ranges::none_of(divided.kept, is_of_process))
    return false;
  const Bytes last = chunks.back().bytes;
  const size_t rest_offset = old.rest_offset + static_cast<size_t>(last.data() + last.size() - first_new_byte);
  const std::vector<uint8_t> head =
      make_head(divided, {bytes.data(), last.data() + last.size()},
                read_from(file, rest_offset, std::min<size_t>(step_bytes, kFollowingBytes)), rest_offset, limit);
  if (head.size() >= rest_offset) return false;
  // On a full disk, this fails before anything is overwritten.
  const auto size = static_cast<off_t>(head.size());
  return fallocate(file, FALLOC_FL_KEEP_SIZE, 0, size) == 0 && pwrite(file, head.data(), head.size(), 0) == size &&
         punch_hole(file, head.size(), rest_offset);
}

}  // namespace

void drop_oldest_segments(int file, const SizeLimit& limit) {
  for (size_t step_bytes = step_bytes_for(limit);;) {
    const auto size = static_cast<size_t>(lseek(file, 0, SEEK_END));
    const Head head = read_head(file);
    const size_t rest_bytes = size - head.rest_offset;
    // Where the file system has no holes, nothing would be gained. One far beyond the end is a harmless trial.
    if (head.chunks.size() + rest_bytes <= threshold_bytes_for(limit) - step_bytes_for(limit) ||
        !punch_hole(file, 2 * size + kLargestStepBytes, 2 * size + kLargestStepBytes + 1))
      return;
    if (drop_step(file, head, step_bytes, limit)) continue;
    if (step_bytes >= std::min<size_t>(rest_bytes, 8 * kLargestStepBytes)) return;
    step_bytes *= 2;
  }
}

void SizeLimiter::look_at(int file) {
  constexpr int64_t kPeriodNs = 250'000'000;
  constexpr int64_t kBytesPerBlock = 512;
  const int64_t now_ns = drain::monotonic_ns();
  if (!limit_.sum_up || now_ns < next_look_ns_) return;
  next_look_ns_ = now_ns + kPeriodNs;
  if (child_ > 0 && waitpid(child_, nullptr, WNOHANG) == 0) return;
  child_ = -1;
  struct stat info {};
  if (fstat(file, &info) != 0 || !S_ISREG(info.st_mode) ||
      std::cmp_less_equal(std::min(info.st_blocks * kBytesPerBlock, info.st_size), threshold_bytes_for(limit_)))
    return;
  if ((child_ = fork()) != 0) return;
  stand_apart("capture-limiter");
  try {
    if (const int own = open(("/proc/self/fd/" + std::to_string(file)).c_str(), O_RDWR); own >= 0)
      drop_oldest_segments(own, limit_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the capture stays whole, and is tried again
  }
  _exit(0);
}

void SizeLimiter::finish() {
  if (child_ > 0) waitpid(std::exchange(child_, -1), nullptr, 0);
}

}  // namespace opscope::launch
