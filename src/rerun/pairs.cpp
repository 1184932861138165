#include "rerun/pairs.h"

#include "rerun/op_graph.h"
#include "rerun/worker.h"

namespace opscope::rerun {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMostPairs = 127;  // a question is one character
constexpr double kPairNs = 120e6;   // of timing both, once they are built
constexpr int64_t kShortestPairGraphNs = 4'000'000;
constexpr double kLacksKernel = -1;

OpToRun to_run(const model::Catalog& catalog, const analyze::LoneOp& op, double expected_ns, double graph_bytes) {
  // Filling the copies takes most of a prediction's time. An op that computes for this long hardly waits for memory.
  constexpr double kLeastColdBytes = 128e6;
  constexpr double kLongOpNs = 20e6;
  return {catalog,           op.group,
          op.backend,        op.threads,
          expected_ns,       op.cost ? std::optional(op.cost->bytes_read) : std::nullopt,
          op.live_key_share, expected_ns > kLongOpNs ? 1 : cold_bytes_for(graph_bytes, kLeastColdBytes)};
}

// As llama.cpp does, it puts the matrices into the first kind of buffer whose kernels take them.
std::unique_ptr<OpGraph> build_as_loaded(const GgmlBuild& ggml, const OpToRun& op) {
  for (const std::string& buffer : ggml.extra_buffer_types()) {
    try {
      return std::make_unique<OpGraph>(ggml, op, kShortestPairGraphNs, buffer);
    } catch (const LacksKernel&) {
      continue;
    }
  }
  return std::make_unique<OpGraph>(ggml, op, kShortestPairGraphNs, "");
}

// The times of the new form and, if there is one, of the old.
std::vector<double> time_pair(const GgmlBuild& ggml, const model::Catalog& catalog, const analyze::OpPair& pair) {
  std::vector<std::unique_ptr<OpGraph>> graphs;
  try {
    graphs.push_back(build_as_loaded(ggml, to_run(catalog, *pair.after, pair.after_ns, pair.graph_bytes)));
  } catch (const LacksKernel&) {
    return {kLacksKernel};
  }
  if (pair.before && pair.before != pair.after)
    graphs.push_back(build_as_loaded(ggml, to_run(catalog, *pair.before, pair.before_ns, pair.graph_bytes)));
  for (const auto& graph : graphs) {
    for (int i = 0; i < (pair.after->on_device ? kWarmUpGraphs : 1); ++i) graph->compute_ns();
  }
  std::vector<std::vector<double>> call_ns(graphs.size());
  for (const auto end = Clock::now() + std::chrono::duration<double, std::nano>(kPairNs);
       call_ns[0].size() < 2 || Clock::now() < end;) {
    for (size_t side = 0; side < graphs.size(); ++side) call_ns[side].push_back(graphs[side]->compute_ns());
  }
  // Other programs only ever add time.
  std::vector<double> usual_ns;
  for (std::vector<double>& each : call_ns) usual_ns.push_back(base::percentile(each, 0.3));
  return usual_ns;
}

}  // namespace

std::vector<analyze::PairTimes> time_pairs(const model::Catalog& catalog, std::span<const analyze::OpPair> pairs,
                                           const Libraries& libraries, std::chrono::milliseconds allowed) {
  const Clock::time_point deadline = Clock::now() + allowed;
  std::vector<analyze::PairTimes> times(pairs.size());
  std::map<std::pair<std::string, uint32_t>, std::unique_ptr<Worker>> workers;  // by backend and threads
  for (size_t index = 0; index < std::min(pairs.size(), kMostPairs); ++index) {
    const analyze::OpPair& pair = pairs[index];
    const analyze::LoneOp& op = *pair.after;
    const std::chrono::duration<double, std::nano> expected(kPairNs +
                                                            4 * (pair.after_ns + (pair.before ? pair.before_ns : 0)));
    if (Clock::now() + expected > deadline || !why_not_runnable(to_run(catalog, op, 1, 0)).empty()) continue;
    std::unique_ptr<Worker>& worker = workers[{op.backend, op.threads}];
    try {
      if (!worker) {
        worker = std::make_unique<Worker>([&]() -> Worker::Answer {
          return [&, ggml = std::make_shared<GgmlBuild>(libraries, op.backend, op.threads)](char place) {
            return packed(time_pair(*ggml, catalog, pairs[static_cast<size_t>(place)]));
          };
        });
      }
      const std::vector<double> ns = unpacked<double>(worker->ask(static_cast<char>(index)));
      times[index] = ns[0] == kLacksKernel
                         ? analyze::PairTimes{{}, {}, true}
                         : analyze::PairTimes{pair.before ? std::optional(ns.back()) : std::nullopt, ns[0]};
    } catch (const base::Error&) {
      worker.reset();
    }
  }
  return times;
}

}  // namespace opscope::rerun
