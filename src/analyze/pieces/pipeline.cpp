#include "analyze/pieces/pipeline.h"

#include <thread>
#include <utility>

#include "base/turnstile.h"
#include "os/machine.h"

namespace opscope::analyze {
namespace {

class Pipeline {
 public:
  Pipeline(const model::Source& source, const Filter& filter, TimelineBuilder& timelines, const PieceWork& work)
      : reader_(source.read(filter.window())), filter_(filter), timelines_(timelines), work_(work) {}

  model::PieceReader run() {
    std::optional<Job> first = find_next();
    {
      std::vector<std::jthread> helpers;
      // One more than there are cores, to take over from a thread that waits for its turn.
      const size_t cores = has_ended_ ? 1 : os::usable_cpus().size();
      const size_t threads = cores <= 1 ? 1 : std::min(cores + 1, work_.most_threads);
      try {
        while (helpers.size() + 1 < threads) helpers.emplace_back([this] { keep_working({}); });
      } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work
      }
      keep_working(std::move(first));
    }
    if (error_) std::rethrow_exception(error_);
    return after_window_;
  }

 private:
  struct Job {
    model::PendingPiece piece;
    size_t number = 0;
  };

  std::optional<Job> find_next() {
    const std::lock_guard lock(mutex_);
    if (has_ended_) return std::nullopt;
    // Stays set if the reader throws, since it must then not be called again.
    has_ended_ = true;
    Job job{reader_(), found_++};
    has_ended_ = job.piece.is_last;
    after_window_ = job.piece.after_window;
    return job;
  }

  void keep_working(std::optional<Job> job) try {
    while (job || (job = find_next())) take_through(*std::exchange(job, std::nullopt));
  } catch (...) {
    timeline_turns_.close();
    finishing_turns_.close();
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
    if (!error_) error_ = std::current_exception();
  }

  void take_through(Job job) {
    const Decoding decoding = work_.decoding(job.number);
    if (decoding == Decoding::kNone) {
      for (base::Turnstile* turns : {&timeline_turns_, &finishing_turns_}) turns->pass(job.number, [] {});
      return;
    }
    const auto trace = std::exchange(job.piece, {}).decode(decoding == Decoding::kSpansAndOps);
    Timeline timeline;
    if (!timeline_turns_.pass(job.number, [&] { timeline = timelines_.build(*trace); })) return;
    const Selection selection(trace, std::move(timeline), filter_);
    finishing_turns_.pass(job.number, work_.start(selection, job.number));
  }

  model::PieceReader reader_;
  const Filter& filter_;
  TimelineBuilder& timelines_;
  const PieceWork& work_;
  base::Turnstile timeline_turns_;
  base::Turnstile finishing_turns_;

  std::mutex mutex_;
  size_t found_ = 0;
  bool has_ended_ = false;
  model::PieceReader after_window_;
  std::exception_ptr error_;
};

}  // namespace

model::PieceReader work_through(const model::Source& source, const Filter& filter, TimelineBuilder& timelines,
                                const PieceWork& work) {
  return Pipeline(source, filter, timelines, work).run();
}

}  // namespace opscope::analyze
