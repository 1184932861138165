#include "observe/linux/sampled_thread.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <ctime>
#include <utility>

namespace opscope::observe {
namespace {

using capture::Counted;

constexpr uint32_t kCopiedStackBytes = (16 << 10) - 256;
constexpr unsigned long kCloseOnExec = 8;

// By the kernel's numbers, in whose order a sample has them.
#if defined(__aarch64__)
constexpr uint64_t kRegisterMask = uint64_t{0xF} << 29;
constexpr std::array kSampledRegisters = {&Registers::fp, &Registers::link, &Registers::sp, &Registers::pc};
#else
constexpr uint64_t kRegisterMask = 7 << 6;
constexpr std::array kSampledRegisters = {&Registers::fp, &Registers::sp, &Registers::pc};
#endif

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

// Each counter then interrupts a busy thread about a quarter as often as the clock does.
uint64_t period_of(Counted counted, uint64_t period_ns) {
  constexpr uint64_t kFaultsPerSample = 127;
  switch (counted) {
    case Counted::kCycles: return 12 * period_ns + 1;
    case Counted::kInstructions: return 24 * period_ns + 1;
    case Counted::kCacheMisses: return period_ns / 5 | 1;
    case Counted::kPageFaults: return kFaultsPerSample;
    default: return period_ns;
  }
}

perf_event_attr describe_event(Counted counted, uint64_t period) {
  constexpr std::array<std::pair<uint32_t, uint64_t>, 5> kEvents = {{{PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
                                                                     {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
                                                                     {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
                                                                     {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
                                                                     {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS}}};
  perf_event_attr event{};
  event.size = sizeof event;
  event.type = kEvents[static_cast<size_t>(counted)].first;
  event.config = kEvents[static_cast<size_t>(counted)].second;
  event.sample_period = period;
  event.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_ID;
  event.exclude_hv = 1;
  event.use_clockid = 1;
  event.clockid = CLOCK_MONOTONIC;
  if (counted != Counted::kCpuNs) return event;
  event.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  event.sample_regs_user = kRegisterMask;
  event.sample_stack_user = kCopiedStackBytes;
  event.mmap = 1;
  // Rings are emptied by the clock. Each waking of the sampler would take a core from the program.
  event.watermark = 1;
  event.wakeup_watermark = UINT32_MAX;
  return event;
}

}  // namespace

SampledThread::SampledThread(pid_t tid, uint64_t period_ns, bool with_counters, size_t ring_bytes)
    : ring_bytes_(ring_bytes) {
  void* ring = open_event(tid, Counted::kCpuNs, period_ns)
                   ? mmap(nullptr, page_bytes() + ring_bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor(), 0)
                   : MAP_FAILED;
  if (ring == MAP_FAILED) {
    // Past the limit on locked memory, mmap gives EPERM, which would pass for a refusal of the event.
    error_ = events_.empty() ? errno : ENOMEM;
    for (const Event& event : std::exchange(events_, {})) close(event.descriptor);
    return;
  }
  ring_ = ring;
  for (const Counted counted :
       {Counted::kCycles, Counted::kInstructions, Counted::kCacheMisses, Counted::kPageFaults}) {
    if (with_counters && open_event(tid, counted, period_ns))
      ioctl(events_.back().descriptor, PERF_EVENT_IOC_SET_OUTPUT, descriptor());
  }
}

SampledThread::~SampledThread() {
  if (ring_) munmap(ring_, page_bytes() + ring_bytes_);
  for (const Event& event : events_) close(event.descriptor);
}

bool SampledThread::open_event(pid_t tid, Counted counted, uint64_t period_ns) {
  Event event{-1, 0, counted, period_of(counted, period_ns)};
  perf_event_attr wanted = describe_event(counted, event.period);
  const auto attempt = [&] {
    return static_cast<int>(syscall(SYS_perf_event_open, &wanted, tid, -1, -1, kCloseOnExec));
  };
  event.descriptor = attempt();
  // At kernel.perf_event_paranoid=2, time within the kernel may not be sampled.
  if (event.descriptor < 0 && errno == EACCES) {
    wanted.exclude_kernel = 1;
    event.descriptor = attempt();
  }
  if (event.descriptor < 0) return false;
  ioctl(event.descriptor, PERF_EVENT_IOC_ID, &event.id);
  events_.push_back(event);
  return true;
}

void SampledThread::set_period(uint64_t period_ns) {
  for (Event& event : events_) {
    uint64_t period = period_of(event.counted, period_ns);
    if (period != event.period && ioctl(event.descriptor, PERF_EVENT_IOC_PERIOD, &period) == 0) event.period = period;
  }
}

void SampledThread::drain(const std::function<void(const RawSample&)>& on_sample,
                          const std::function<void()>& on_new_code) {
  if (!ring_) return;
  auto& state = *static_cast<perf_event_mmap_page*>(ring_);
  const std::span<const uint64_t> ring(reinterpret_cast<uint64_t*>(static_cast<char*>(ring_) + page_bytes()),
                                       ring_bytes_ / sizeof(uint64_t));
  const uint64_t head = std::atomic_ref(state.data_head).load(std::memory_order_acquire);
  std::vector<uint64_t> joined;
  for (uint64_t tail = state.data_tail; tail < head;) {
    const size_t first = tail % ring_bytes_ / sizeof(uint64_t);
    const auto header = std::bit_cast<perf_event_header>(ring[first]);
    const size_t count = header.size / sizeof(uint64_t);
    if (count == 0) break;
    std::span<const uint64_t> words = ring.subspan(first, std::min(count, ring.size() - first));
    if (words.size() < count) {
      joined.assign(words.begin(), words.end());
      std::ranges::copy(ring.first(count - words.size()), std::back_inserter(joined));
      words = joined;
    }
    if (header.type == PERF_RECORD_SAMPLE)
      read_sample(words.subspan(1), (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL,
                  on_sample);
    if (header.type == PERF_RECORD_MMAP) on_new_code();
    if (header.type == PERF_RECORD_LOST) lost_ += words[2];
    std::atomic_ref(state.data_tail).store(tail += header.size, std::memory_order_release);
  }
}

// The time and the event's id. For the clock, also the registers' ABI, the registers, the room for the stack, the stack
// and how much of that room it fills.
void SampledThread::read_sample(std::span<const uint64_t> words, bool in_kernel,
                                const std::function<void(const RawSample&)>& on_sample) const {
  constexpr size_t kFirstRegister = 3;
  constexpr size_t kStackStart = kFirstRegister + kSampledRegisters.size() + 1;
  const auto event = std::ranges::find(events_, words[1], &Event::id);
  if (event == events_.end()) return;
  RawSample sample{static_cast<int64_t>(words[0]), event->counted, event->period, in_kernel};
  if (words.size() >= kStackStart && words[2] == PERF_SAMPLE_REGS_ABI_64) {
    for (size_t i = 0; i < kSampledRegisters.size(); ++i)
      sample.registers.*kSampledRegisters[i] = words[kFirstRegister + i];
    const std::span<const uint64_t> stack = words.subspan(kStackStart);
    if (!stack.empty())
      sample.stack = {reinterpret_cast<const uint8_t*>(stack.data()), std::min(words.back(), stack.size_bytes() - 8)};
  }
  on_sample(sample);
}

uint64_t SampledThread::take_lost_count() { return std::exchange(lost_, 0); }

}  // namespace opscope::observe
