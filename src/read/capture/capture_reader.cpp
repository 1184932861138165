#include "read/capture/capture_reader.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "capture/chunk.h"
#include "read/api/api_calls.h"
#include "read/capture/device/device_ops.h"
#include "read/capture/device/device_queues.h"
#include "read/capture/device/loose_commands.h"
#include "read/capture/device/stepped_ops.h"
#include "read/capture/experiments.h"
#include "read/capture/host/host_ops.h"
#include "read/capture/observations.h"
#include "read/capture/stream/cutter.h"

namespace opscope::read {
namespace {

struct Capture {
  capture::StoredBytes file;
  ReadOptions options;
  std::string context;
  std::vector<model::Amendment> amendments = {};
  std::shared_ptr<model::Trace> whole_run = {};  // of one that cannot be cut, which may be slow to decode again
};

// The largest lists of the pieces that are done with, for the next ones. Fresh memory would cost a page fault for every
// 128 ops, which is a sixth of the time of reading them.
class SpareLists : public std::enable_shared_from_this<SpareLists> {
 public:
  std::shared_ptr<model::Trace> new_trace() {
    const std::shared_ptr<model::Trace> trace(new model::Trace, [spares = weak_from_this()](model::Trace* done) {
      const std::unique_ptr<model::Trace> owned(done);
      if (const auto alive = spares.lock()) alive->take_from(*done);
    });
    const std::lock_guard lock(mutex_);
    if (spares_.empty()) return trace;
    std::tie(trace->ops, trace->thread_times) = std::move(spares_.back());
    spares_.pop_back();
    return trace;
  }

 private:
  void take_from(model::Trace& done) {
    done.ops.clear();
    done.thread_times.clear();
    const std::lock_guard lock(mutex_);
    spares_.emplace_back(std::move(done.ops), std::move(done.thread_times));
  }

  std::mutex mutex_;
  std::vector<std::pair<model::List<model::Span>, std::vector<model::ThreadTime>>> spares_;
};

// One reading of the capture from its start.
struct Pass {
  Cutter cutter;
  model::TimeRange window;
  std::function<void(double)> progress = {};
  std::shared_ptr<SpareLists> spares = std::make_shared<SpareLists>();
};

void decode_process(const RecordedProcess& process, const WantsOps& wants_ops, GraphStore& graphs, GroupStore& groups,
                    model::Trace& trace) {
  ProcessEvents events = read_events(process, graphs.read_definitions(process), trace);
  std::erase_if(events.host_runs, [&](const HostRun& run) { return !wants_ops(trace.splits[run.split].span); });
  read_host_ops(process, std::move(events.host_runs), groups, trace);
  const DeviceRecords records(process);
  const DeviceClocks clocks = place_on_devices(process, records, events.queue_events, trace);
  read_device_ops(process, records, events.queue_events, wants_ops, graphs, groups, trace);
  read_stepped_ops(process, events.queue_events, wants_ops, groups, trace);
  read_loose_commands(process, records, clocks, !events.queue_events.empty(), graphs, groups, trace);
}

struct OpsWanted {
  std::optional<model::TimeRange> window;  // only the splits that touch it get their ops
  bool of_margins = false;
};

std::shared_ptr<model::Trace> decode(const Recording& recording, const OpsWanted& ops,
                                     const std::vector<model::Amendment>& amendments, SpareLists& spares) {
  std::shared_ptr<model::Trace> decoded = spares.new_trace();
  model::Trace& trace = *decoded;
  trace.run = recording.run;
  trace.run.source = "opscope";
  trace.usage = recording.usage;
  trace.is_last_piece = recording.is_last;
  for (const RecordedProcess& process : recording.processes) {
    if (recording.is_first && recording.is_last) break;
    trace.own_times.push_back(
        {process.own_from == 0 ? INT64_MIN : process.clock.ns(process.own_from),
         process.own_until == RecordedProcess::kForever ? INT64_MAX : process.clock.ns(process.own_until)});
  }
  const WantsOps wants_ops = [&](model::SpanId id) {
    return ops.window && ops.window->touches(trace.spans[id].start_ns, trace.spans[id].end_ns()) &&
           (ops.of_margins || trace.owns(id));
  };
  if (ops.window) reserve_host_ops(recording, trace);
  GraphStore graphs(trace);
  GroupStore groups(trace);
  for (const RecordedProcess& process : recording.processes) decode_process(process, wants_ops, graphs, groups, trace);
  trace.events.has_gaps = recording.is_window;
  read_api_calls(recording, trace);
  read_experiments(recording, trace);
  read_observations(recording, trace);
  std::ranges::stable_sort(trace.marks, {}, &model::Mark::time_ns);
  for (const model::Amendment& amend : amendments) amend(trace);
  model::check(trace);
  return decoded;
}

std::shared_ptr<model::Trace> decode_piece(const std::shared_ptr<const Recording>& recording,
                                           std::optional<model::TimeRange> ops_window,
                                           const std::vector<model::Amendment>& amendments, SpareLists& spares) {
  const std::shared_ptr<model::Trace> piece = decode(*recording, {ops_window}, amendments, spares);
  if (ops_window && (!piece->own_times.empty() || ops_window != model::TimeRange())) {
    piece->with_all_ops = [recording] {
      return decode(*recording, {model::TimeRange(), true}, {}, *std::make_shared<SpareLists>());
    };
  }
  return piece;
}

model::PendingPiece next_piece(const std::shared_ptr<Capture>& capture, Pass& pass) try {
  auto& [cutter, window, progress, spares] = pass;
  model::PieceReader after_window;
  if (cutter.is_past_window()) {
    after_window = [capture, rest = std::make_shared<Pass>(Pass{cutter.without_window(), {}})] {
      return next_piece(capture, *rest);
    };
  }
  const auto recording = std::make_shared<const Recording>(cutter.next());
  if (progress) progress(cutter.fraction_read());
  if (recording->is_first && recording->is_last && !cutter.can_cut()) {
    capture->whole_run = decode(*recording, {model::TimeRange()}, capture->amendments, *spares);
    return model::source_of(capture->whole_run).read(window)();
  }
  return {[capture, recording, window = window, spares = spares](bool with_ops) {
            return decode_piece(recording, with_ops ? std::optional(window) : std::nullopt, capture->amendments,
                                *spares);
          },
          recording->is_last, after_window};
} catch (const base::Error& error) {
  throw error.within(capture->context);
}

}  // namespace

// Any chunk will do, so that a capture whose beginning is lost still opens.
bool is_capture(std::span<const uint8_t> head) {
  const std::string_view text(reinterpret_cast<const char*>(head.data()), head.size());
  return text.find(capture::kMagic) != std::string_view::npos || capture::kMagic.starts_with(text);
}

model::Source capture_source(capture::StoredBytes file, ReadOptions options, std::string context) {
  const auto capture = std::make_shared<Capture>(Capture{std::move(file), std::move(options), std::move(context)});
  return {[capture](model::TimeRange window) -> model::PieceReader {
            if (capture->whole_run) return model::source_of(capture->whole_run).read(window);
            const auto pass = std::make_shared<Pass>(
                Pass{{capture->file, window, capture->options.piece_bytes}, window, capture->options.progress});
            return [capture, pass] { return next_piece(capture, *pass); };
          },
          [capture] { return Cutter(capture->file, {}, capture->options.piece_bytes).read_wall_ns(); },
          [capture](model::Amendment amend) {
            if (capture->whole_run) amend(*capture->whole_run);
            capture->amendments.push_back(std::move(amend));
          }};
}

model::LiveSource live_capture_source(GrowingFile file, std::optional<int64_t> look_back_ns, std::string context) {
  return [follower = std::make_shared<Follower>(std::move(file), look_back_ns), spares = std::make_shared<SpareLists>(),
          context = std::move(context)](int64_t clock_ns) -> model::News {
    try {
      std::optional<Recording> recording = follower->next(clock_ns);
      return {recording ? decode_piece(std::make_shared<const Recording>(std::move(*recording)), model::TimeRange(), {},
                                       *spares)
                        : nullptr,
              follower->known_until_ns(), follower->lag_ns()};
    } catch (const base::Error& error) {
      throw error.within(context);
    }
  };
}

}  // namespace opscope::read
