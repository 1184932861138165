#include "launch/linux/trimmer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "launch/linux/chunk_list.h"
#include "os/output_file.h"

namespace opscope::launch {
namespace {

using namespace capture;

// Each process keeps everything from the first chunk of its oldest segment that reaches the time to keep.
std::vector<StoredChunk> chunks_to_keep(const std::vector<StoredChunk>& chunks, int64_t keep_ns) {
  int64_t newest_ns = 0;
  for (const StoredChunk& chunk : chunks) newest_ns = std::max(newest_ns, chunk.has_records ? chunk.info.now_ns : 0);
  std::map<uint64_t, uint32_t> oldest_segment;
  for (const StoredChunk& chunk : chunks) {
    if (chunk.info.now_ns < newest_ns - keep_ns) continue;
    uint32_t& oldest = oldest_segment.try_emplace(chunk.info.process_key, UINT32_MAX).first->second;
    oldest = std::min(oldest, chunk.info.segment);
  }
  return divide_chunks(chunks, oldest_segment).kept;
}

void write_bytes(os::OutputFile& out, Bytes bytes) {
  out.append({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void trim_open_file(int file, const std::string& path, int64_t keep_ns, double least_share) {
  const std::vector<uint8_t> bytes = read_from(file, 0);
  const std::vector<StoredChunk> chunks = list_chunks(bytes);
  const std::vector<StoredChunk> kept = chunks_to_keep(chunks, keep_ns);
  const auto recorded_bytes = [](const std::vector<StoredChunk>& list) {
    size_t total = 0;
    for (const StoredChunk& chunk : list) total += chunk.is_launchers() ? 0 : chunk.bytes.size();
    return static_cast<double>(total);
  };
  if (recorded_bytes(kept) >= (1 - least_share) * recorded_bytes(chunks)) return;

  ChunkBuilder start;
  mark_start(start, std::ranges::find(kept, false, &StoredChunk::is_launchers)->info.now_ns);
  os::OutputFile out({path, base::output::kCapture});
  write_bytes(out, start.finish());
  for (const StoredChunk& chunk : kept) write_bytes(out, chunk.bytes);
  // Writers hold this lock while they append, and open the path again if the file has been replaced.
  if (flock(file, LOCK_EX) != 0) return;
  write_bytes(out, read_from(file, static_cast<size_t>(chunks.back().bytes.data() + chunks.back().bytes.size() -
                                                       bytes.data())));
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
