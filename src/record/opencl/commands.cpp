#include "record/opencl/commands.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "record/core/session.h"

namespace opscope::record::opencl {
namespace {

// A program that is this far ahead of its device has further commands counted as lost.
constexpr size_t kMaxPending = 65'536;
constexpr size_t kLeastBetweenHarvests = 256;

// The lock is never held during a call to the driver.
struct Pending {
  std::mutex mutex;
  std::vector<Command> commands;
  size_t harvest_at = kLeastBetweenHarvests;
  uint32_t generation = fork_generation();
};

// A forked child must not touch its parent's events.
Pending& pending() {
  static Pending* instance = new Pending;
  if (instance->generation != fork_generation()) instance = new Pending;
  return *instance;
}

void record_and_release(Command& command, bool finished) {
  const auto time_of = [&](cl_profiling_info which) {
    cl_ulong ns = 0;
    finished = finished && command.api->profiling_info(command.event, which, sizeof ns, &ns, nullptr) == CL_SUCCESS;
    return ns;
  };
  capture::QueueCommand& record = command.record;
  record.name = command.name;
  record.queued_ns = time_of(CL_PROFILING_COMMAND_QUEUED);
  record.until_submitted_ns = static_cast<int64_t>(time_of(CL_PROFILING_COMMAND_SUBMIT) - record.queued_ns);
  record.until_start_ns = static_cast<int64_t>(time_of(CL_PROFILING_COMMAND_START) - record.queued_ns);
  record.until_end_ns = static_cast<int64_t>(time_of(CL_PROFILING_COMMAND_END) - record.queued_ns);
  record.timed = finished;
  command.api->release(command.event);
  if (Lane* lane = current_lane()) lane->events.add(record);
}

// Negative if the command failed.
cl_int status_of(const Command& command) {
  cl_int status = CL_INVALID_EVENT;
  command.api->event_info(command.event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
  return status;
}

}  // namespace

void add_pending(Command command) {
  Pending& all = pending();
  std::unique_lock lock(all.mutex);
  const bool fits = all.commands.size() < kMaxPending;
  if (fits) all.commands.push_back(std::exchange(command, {}));
  const bool is_due = --all.harvest_at == 0;
  lock.unlock();
  if (!fits) record_and_release(command, false);
  if (is_due) harvest_pending();
}

void harvest_pending() {
  Pending& all = pending();
  std::vector<Command> taken;
  std::unique_lock lock(all.mutex);
  taken.swap(all.commands);
  lock.unlock();
  std::erase_if(taken, [](Command& command) {
    const cl_int status = status_of(command);
    if (status <= CL_COMPLETE) record_and_release(command, status == CL_COMPLETE);
    return status <= CL_COMPLETE;
  });
  lock.lock();
  taken.swap(all.commands);
  all.commands.insert(all.commands.end(), std::make_move_iterator(taken.begin()), std::make_move_iterator(taken.end()));
  // So that each command is looked at a bounded number of times.
  all.harvest_at = std::max(kLeastBetweenHarvests, all.commands.size() / 2);
}

}  // namespace opscope::record::opencl
