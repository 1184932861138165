// What a run holds, whatever the filter says.
#pragma once

#include "analyze/pieces/selection.h"
#include "base/thinned.h"

namespace opscope::analyze {

// A process's use of the machine up to some time.
struct Reading {
  model::Usage usage;
  double wanted_cpu_ns = 0;  // that the threads of its CPU splits would have had on cores of their own
};

struct Survey {
  // Pieces come in order.
  void add(const Selection& selection);

  // In order of time. A long run keeps an even sample of them, and the last.
  std::vector<Reading> readings_of(model::ProcessId process) const;
  // Of the process that had the most; 0 if not known.
  int64_t peak_resident_bytes() const;
  // As llama-bench names the test that a context ran, such as `tg128 @ d4096`; empty for other programs.
  std::string test_of(uint32_t context_number) const;

  bool has_spans = false;
  bool has_steps = false;
  bool has_calls = false;
  bool has_tasks = false;
  bool has_ops = false;
  bool has_thread_times = false;
  bool has_queueing = false;
  bool has_tokens = false;
  bool has_depths = false;
  bool ops_nest = false;
  size_t splits = 0;
  size_t kernel_calls = 0;
  size_t kernel_runs = 0;
  double kernel_ns = 0;
  double graph_ns = 0;
  double own_set_up_ns = 0;
  uint32_t most_threads = 0;
  std::vector<std::string> device_backends;  // that ran a split or a share of one, in order of their first
  std::vector<std::string> other_phases;     // than those of llama.cpp, in order of their first step or scope

 private:
  // From a test's first timed repetition, which ends where the depth falls back.
  struct Test {
    int64_t prompt = 0;
    int64_t generated = 0;
    std::optional<int64_t> start_depth;
    bool has_ended = false;

    void add(const Step& step);
  };
  struct Readings {
    base::Thinned<Reading> sample;
    Reading last;
    double wanted_cpu_ns = 0;
  };

  void add_spans(const Selection& selection);
  void add_readings(const model::Trace& trace);

  std::map<uint32_t, Test> tests_;  // by the context's number
  std::map<uint32_t, Readings> readings_;
};

}  // namespace opscope::analyze
