#include "launch/trimmer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "capture/chunk.h"
#include "capture/chunk_records.h"
#include "os/output_file.h"

namespace opscope::launch {
namespace {

using namespace capture;

// A chunk holds what happened in at most this long before it was written.
constexpr int64_t kChunkAgeNs = 250'000'000;

struct Chunk {
  Bytes bytes;
  ChunkInfo info;
  bool has_records = false;
  bool marks_start = false;
};

std::vector<uint8_t> read_from(int file, off_t offset) {
  std::vector<uint8_t> bytes;
  std::array<uint8_t, 1 << 16> block{};
  for (ssize_t got = 0; (got = pread(file, block.data(), block.size(), offset)) > 0; offset += got)
    bytes.insert(bytes.end(), block.begin(), block.begin() + got);
  return bytes;
}

std::vector<Chunk> list_chunks(Bytes file) {
  std::vector<Chunk> chunks;
  ChunkScanner scanner(file);
  for (size_t start = 0; const auto records = scanner.next(); start = scanner.offset()) {
    Chunk& chunk = chunks.emplace_back(Chunk{file.subspan(start, scanner.offset() - start), {}});
    for_each_record(RecordSet<ChunkInfo>(), *records, [&](const ChunkInfo& info) { chunk.info = info; });
    for_each_record(RecordSet<Piece>(), *records, [&](const Piece& /*piece*/) { chunk.has_records = true; });
    for_each_record(RecordSet<WindowBegin>(), *records,
                    [&](const WindowBegin& /*begin*/) { chunk.marks_start = true; });
  }
  return chunks;
}

// Each process keeps everything from the first chunk of its oldest segment that reaches the time to keep.
std::vector<Chunk> chunks_to_keep(const std::vector<Chunk>& chunks, int64_t keep_ns) {
  int64_t newest_ns = 0;
  for (const Chunk& chunk : chunks) newest_ns = std::max(newest_ns, chunk.has_records ? chunk.info.now_ns : 0);
  std::map<uint64_t, uint32_t> oldest_segment;
  for (const Chunk& chunk : chunks) {
    if (chunk.info.now_ns < newest_ns - keep_ns) continue;
    uint32_t& oldest = oldest_segment.try_emplace(chunk.info.process_key, UINT32_MAX).first->second;
    oldest = std::min(oldest, chunk.info.segment);
  }
  std::vector<Chunk> kept;
  for (const Chunk& chunk : chunks) {
    const auto oldest = oldest_segment.find(chunk.info.process_key);
    if (chunk.info.process_key == kLauncherKey) {
      if (!chunk.marks_start) kept.push_back(chunk);
    } else if (oldest != oldest_segment.end() && chunk.info.segment >= oldest->second) {
      oldest->second = 0;
      kept.push_back(chunk);
    }
  }
  return kept;
}

void write_bytes(os::OutputFile& out, Bytes bytes) {
  out.append({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void trim_open_file(int file, const std::string& path, int64_t keep_ns, double least_share) {
  const std::vector<uint8_t> bytes = read_from(file, 0);
  const std::vector<Chunk> chunks = list_chunks(bytes);
  const std::vector<Chunk> kept = chunks_to_keep(chunks, keep_ns);
  const auto recorded_bytes = [](const std::vector<Chunk>& list) {
    size_t total = 0;
    for (const Chunk& chunk : list) total += chunk.info.process_key == kLauncherKey ? 0 : chunk.bytes.size();
    return static_cast<double>(total);
  };
  if (recorded_bytes(kept) >= (1 - least_share) * recorded_bytes(chunks)) return;

  const auto first =
      std::ranges::find_if(kept, [](const Chunk& chunk) { return chunk.info.process_key != kLauncherKey; });
  ChunkBuilder start;
  start.add(ChunkInfo{kLauncherKey, static_cast<uint32_t>(getpid()), 0, 0, first->info.now_ns});
  start.add(WindowBegin{first->info.now_ns - kChunkAgeNs});
  os::OutputFile out({path, base::output::kCapture});
  write_bytes(out, start.finish());
  for (const Chunk& chunk : kept) write_bytes(out, chunk.bytes);
  // Writers hold this lock while they append, and open the path again if the file has been replaced.
  if (flock(file, LOCK_EX) != 0) return;
  write_bytes(out, read_from(file, chunks.back().bytes.data() + chunks.back().bytes.size() - bytes.data()));
  out.commit();
}

}  // namespace

void trim_capture(const std::string& path, int64_t keep_ns, double least_share) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  try {
    trim_open_file(file, path, keep_ns, least_share);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the capture stays whole, and is tried again
  }
  close(file);
}

int64_t segment_ms_for(int64_t keep_ns) { return std::clamp<int64_t>(keep_ns / 4'000'000, 250, 30'000); }

int64_t trim_period_ms_for(int64_t keep_ns) { return std::max(segment_ms_for(keep_ns), keep_ns / 8'000'000); }

Trimmer::Trimmer(std::string path, int64_t keep_ns) : path_(std::move(path)), keep_ns_(keep_ns) {
  // The signals that are meant for the program must reach the thread that relays them.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  thread_ = std::thread([this] {
    const std::chrono::milliseconds period(trim_period_ms_for(keep_ns_));
    std::unique_lock lock(mutex_);
    while (!wake_.wait_for(lock, period, [&] { return stopping_; })) trim_capture(path_, keep_ns_, kShareWorthCopying);
    trim_capture(path_, keep_ns_, 0);
  });
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

Trimmer::~Trimmer() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  wake_.notify_one();
  thread_.join();
}

}  // namespace opscope::launch
