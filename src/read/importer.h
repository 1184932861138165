// What the readers of other tools' files share: it puts their ops, stages and complaints into a trace.
#pragma once

#include <functional>
#include <unordered_map>

#include "model/trace.h"

namespace opscope::read {

using Shape = std::array<int64_t, 4>;

// As much as a file says of a tensor.
struct TensorFacts {
  std::optional<Shape> shape = {};
  std::string type = {};
  std::string name = {};
  Shape strides = {};
};

struct OpFacts {
  std::vector<std::string> ops;  // several if they were fused; the first reads the sources
  std::string backend = {};
  TensorFacts result = {};
  std::vector<std::optional<TensorFacts>> sources = {};
  std::string costs_like = {};   // the ggml op that another framework's stands for
  std::string shape_label = {};  // the shapes in that framework's own order
  std::array<int32_t, 16> parameters = {};
  std::vector<model::KernelId> kernels = {};
  std::optional<model::StatedWork> stated_work = {};
};

// One graph of a timeline, with its ops and copies in any order.
struct GraphRun {
  struct Op {
    model::Span span;
    int32_t split = 0;
    bool on_device = false;
    uint32_t id = 0;  // the reader's own
    model::Weight weight = {};
  };
  std::vector<Op> ops;
  std::vector<model::Span> copies;
  std::optional<model::Span> span;  // if the file marks it
  uint32_t tokens = 0;              // 0 if not known
};

class Importer {
 public:
  Importer();

  // Says that the file holds this format, by the name that `summary.source` shows. It may be called for every line.
  void add_format(std::string_view name);
  // All that the file has turned out to hold so far.
  const std::vector<std::string>& formats() const { return formats_; }
  // Equal facts give the same group. Only `ops` is required.
  uint32_t group_of(const OpFacts& facts);
  uint32_t kernel_of(const model::Kernel& kernel);
  uint32_t kernel_named(std::string_view name) { return kernel_of({trace.strings.intern(name)}); }
  uint16_t add_track(std::string_view name, bool on_device, uint32_t process = 0);

  // Every duration passes through here once. Throws before their sum could overflow.
  int64_t admit(int64_t duration_ns);

  // These two are for ops without a start time: a total of several runs, or one run. They land in the phase `compute`.
  model::OpTally& add_tally(uint32_t group, bool on_device, int64_t calls, int64_t total_ns);
  void add_single_run(uint32_t group, int64_t duration_ns);
  // Leaves the ops in the order in which they were added to the trace.
  void add_graph(GraphRun& run);
  // Adds the spans of tasks and waits, each under the one that encloses it. Returns their indices.
  std::vector<uint32_t> add_nested(const std::vector<model::Span>& spans);
  // Adds to an earlier stage of the same name, settings and parent, if there is one.
  uint32_t add_phase_total(model::PhaseTotal timed);

  void warn(model::Caveat warning) { trace.run.add_caveat(std::move(warning)); }
  void mark_incomplete(std::string_view why);
  void mark_unfinished(const std::string& evidence);
  // Counts a line or a record that looks like data and does not parse.
  void reject(std::string_view text);
  bool has_data() const;
  model::Trace finish();

  model::Trace trace;
  int64_t line_number = 0;    // 0 in JSON, which is counted in records
  std::string line_origin;    // the port or the service that the line was marked with, if any
  bool in_last_line = false;  // which has no line end, and so may be cut

 private:
  void move_to_origin();
  std::string describe_setup() const;

  std::unordered_map<std::string, uint32_t> groups_;
  std::unordered_map<std::string, uint32_t> kernels_;
  std::unordered_map<uint32_t, size_t> tallies_;
  std::map<std::tuple<std::string, std::string, uint32_t>, uint32_t> phase_totals_;
  std::vector<std::string> formats_;
  std::vector<std::string> rejected_;
  int64_t admitted_ns_ = 0;
};

// Calls `visit(span, parent)` with indices, outer spans first. The parent is kNone at the top of a track.
void visit_nested(const std::vector<model::Span>& spans, const std::function<void(uint32_t, uint32_t)>& visit);

}  // namespace opscope::read
