
#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstring>
#include <map>
#include <span>
#include <thread>

#include "base/error.h"
#include "device/cpu_kernels.h"
#include "device/peak.h"
#include "os/machine.h"

namespace opscope::device {
namespace {

using Clock = std::chrono::steady_clock;
using Work = std::function<double(size_t thread)>;  // does a little, and returns how much

constexpr auto kTrial = std::chrono::milliseconds(20);
constexpr int kTrials = 3;
constexpr size_t kMiB = size_t{1} << 20;

void on_each_cpu(std::span<const int> cpus, const std::function<void(size_t thread)>& task) {
  std::vector<std::jthread> threads;
  for (size_t thread = 0; thread < cpus.size(); ++thread) {
    threads.emplace_back([&, thread] {
      os::pin_this_thread_to(cpus[thread]);
      task(thread);
    });
  }
}

// Per second, over all threads. The best trial counts, since a disturbance can only slow one down.
double best_rate(std::span<const int> cpus, const Work& work) {
  std::array<std::vector<double>, kTrials> done;
  std::array<std::vector<Clock::time_point>, kTrials> ends;
  std::array<Clock::time_point, kTrials> starts;
  done.fill(std::vector<double>(cpus.size()));
  ends.fill(std::vector<Clock::time_point>(cpus.size()));
  size_t next_trial = 0;
  std::barrier together(std::ssize(cpus), [&]() noexcept { starts[next_trial++] = Clock::now(); });
  on_each_cpu(cpus, [&](size_t thread) {
    for (size_t trial = 0; trial < kTrials; ++trial) {
      together.arrive_and_wait();
      double amount = 0;
      while (amount == 0 || Clock::now() < starts[trial] + kTrial) amount += work(thread);
      done[trial][thread] = amount;
      ends[trial][thread] = Clock::now();
    }
  });
  double best = 0;
  for (size_t trial = 0; trial < kTrials; ++trial) {
    double total = 0;
    for (const double amount : done[trial]) total += amount;
    best = std::max(best, total / std::chrono::duration<double>(std::ranges::max(ends[trial]) - starts[trial]).count());
  }
  return best;
}

class Memory {
 public:
  explicit Memory(size_t bytes) : bytes_(bytes), pages_(os::allocate_pages(bytes)) {
    if (!pages_) throw base::system_failure("there is too little memory to measure its bandwidth");
  }

  std::span<char> share(size_t thread, size_t threads) const {
    const size_t bytes = bytes_ / threads / kReadGranuleBytes * kReadGranuleBytes;
    return {pages_.get() + thread * bytes, bytes};
  }

 private:
  size_t bytes_;
  std::shared_ptr<char> pages_;
};

// Each thread goes round and round the first `bytes` of its share, a piece at a time.
double read_rate(std::span<const int> cpus, const Memory& memory, size_t bytes, size_t streams) {
  bytes =
      std::clamp(bytes / kReadGranuleBytes * kReadGranuleBytes, kReadGranuleBytes, memory.share(0, cpus.size()).size());
  const size_t piece = std::min(bytes, 4 * kMiB);
  std::vector<size_t> positions(cpus.size());
  return best_rate(cpus, [&](size_t thread) {
    const size_t repeats = std::max<size_t>(kMiB / piece, 1);
    if (positions[thread] + piece > bytes) positions[thread] = 0;
    for (size_t i = 0; i < repeats; ++i)
      read_memory(memory.share(thread, cpus.size()).data() + positions[thread], piece, streams);
    positions[thread] += piece;
    return static_cast<double>(repeats * piece);
  });
}

void measure_with(std::span<const int> cpus, const Memory& memory, std::vector<model::Roof>& roofs) {
  const size_t threads = cpus.size();
  const auto add = [&](std::string_view kind, double per_second, size_t size_bytes) {
    roofs.push_back(
        {"CPU", std::string(kind), per_second, static_cast<int64_t>(threads), static_cast<int64_t>(size_bytes)});
  };
  // ggml's kernels read several rows at once, and on some processors that gets more out of memory than one stream does.
  double memory_rate = 0;
  for (const size_t streams : {1, 2, 4, 8})
    memory_rate = std::max(memory_rate, read_rate(cpus, memory, SIZE_MAX, streams));
  add(model::roof::kMemory, memory_rate, 0);
  size_t below = 0;
  for (const size_t size : {threads * os::cache_bytes(1), threads * os::cache_bytes(2), os::cache_bytes(3)}) {
    if (size < 2 * below || size == 0) continue;
    // Well past the level below, and well within this one.
    add(model::roof::kCache, read_rate(cpus, memory, (below ? std::min(4 * below, size / 2) : size / 2) / threads, 1),
        size);
    below = size;
  }
  std::map<std::string_view, double> arithmetic;
  for (const ArithmeticLoop& loop : arithmetic_loops()) {
    constexpr uint64_t kRounds = 10'000;
    const double rate = best_rate(cpus, [&](size_t /*thread*/) {
      loop.run(kRounds);
      return kRounds * loop.operations_per_round;
    });
    arithmetic[loop.kind] = std::max(arithmetic[loop.kind], rate);
  }
  for (const auto& [kind, rate] : arithmetic) add(kind, rate, 0);
}

}  // namespace

std::vector<model::Roof> measure_cpu(const Progress& progress) {
  const std::vector<int> cpus = os::usable_cpus();
  const size_t free_bytes = os::free_memory_bytes();
  const Memory memory(std::min(std::max(8 * os::cache_bytes(3), 512 * kMiB), std::max(free_bytes / 2, 128 * kMiB)));
  // Each part is first touched by a core that will read it, which places it on that core's node.
  on_each_cpu(cpus, [&](size_t thread) { std::ranges::fill(memory.share(thread, cpus.size()), 1); });

  std::vector<size_t> counts;
  for (size_t threads = 1; threads < cpus.size(); threads *= 2) counts.push_back(threads);
  counts.push_back(cpus.size());
  std::vector<model::Roof> roofs;
  for (size_t i = 0; i < counts.size(); ++i) {
    progress(static_cast<double>(i) / static_cast<double>(counts.size()));
    measure_with(std::span(cpus).first(counts[i]), memory, roofs);
  }
  // More threads can do what fewer did, so a lower figure only says that other programs were in the way.
  std::map<std::string, double> best_rates;
  for (model::Roof& roof : roofs) {
    double& best = best_rates[roof.kind];
    if (roof.kind != model::roof::kCache) roof.per_second = best = std::max(best, roof.per_second);
  }
  return roofs;
}

std::string machine_key() {
  const std::string identity = os::machine_identity();
  return std::to_string(std::hash<std::string>()(identity) % 100'000'000) + "-" +
         std::to_string(os::usable_cpus().size());
}

}  // namespace opscope::device
