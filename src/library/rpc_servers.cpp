#include "library/rpc_servers.h"

#include <fmt/format.h>

#include "analyze/profile/roofs.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/plural.h"
#include "model/backend_names.h"
#include "model/group_index.h"

namespace opscope::library {
namespace {

using model::kNone;

// Each takes 32 bytes. Later graphs keep their times, and are taken to be like these.
constexpr size_t kMostServedOps = 4'000'000;

struct ServedOp {
  int64_t offset_ns = 0;  // from its graph's start
  int64_t duration_ns = 0;
  const std::vector<uint32_t>* nodes = nullptr;
  uint32_t experts = 0;
  model::Method method = model::Method::kHostClock;
};

struct ComputedGraph {
  uint64_t digest = 0;
  int64_t start_ns = 0;  // for a client: when it was sent
  int64_t duration_ns = 0;
  uint32_t threads = 0;
  std::vector<ServedOp> ops = {};
};

// The graphs that each backend of a run computed, in order.
struct Ledger {
  model::Run run;
  std::map<std::string, std::vector<ComputedGraph>> of_backend;
  std::set<std::vector<uint32_t>> node_lists;
};

uint64_t digest_of_nodes(const model::Trace& trace, const model::Split& split) {
  if (split.graph == kNone || trace.graphs[split.graph].node_count == 0) return 0;
  const model::Graph& graph = trace.graphs[split.graph];
  uint64_t digest = graph.node_count;
  for (const uint32_t index : {0U, graph.node_count / 2, graph.node_count - 1}) {
    digest = base::mixed(digest, base::digest_of(trace.strings[graph.tensors[index].name]));
    for (const int64_t extent : graph.tensors[index].shape) digest = base::mixed(digest, static_cast<uint64_t>(extent));
  }
  return digest;
}

enum class Side : uint8_t { kClient, kServer };

std::shared_ptr<Ledger> ledger_of(const FilteredRun& run, Side side) {
  auto ledger = std::make_shared<Ledger>();
  size_t ops = 0;
  const model::PieceReader next = run.source.read({});
  for (bool is_last = false; !is_last;) {
    const std::shared_ptr<const model::Trace> piece = next().decode(side == Side::kServer && ops < kMostServedOps);
    is_last = piece->is_last_piece;
    std::vector<model::Device> devices = std::move(ledger->run.devices);
    ledger->run = piece->run;
    std::ranges::move(devices, std::back_inserter(ledger->run.devices));
    for (const model::Split& split : piece->splits) {
      const std::string& backend = piece->strings[split.backend];
      const model::Span& span = piece->spans[split.span];
      if (!piece->owns(split.span) || (side == Side::kClient && !model::is_rpc_server(backend))) continue;
      ComputedGraph& graph = ledger->of_backend[backend].emplace_back(
          ComputedGraph{digest_of_nodes(*piece, split),
                        side == Side::kClient ? split.submitted_ns.value_or(span.start_ns) : span.start_ns,
                        span.duration_ns, split.threads});
      if (side == Side::kClient || split.has_parallel_ops) continue;
      for (const model::Span& op : piece->ops_of(split)) {
        const std::vector<uint32_t>& nodes = *ledger->node_lists.insert(piece->groups[op.group()].nodes).first;
        graph.ops.push_back({op.start_ns - span.start_ns, op.duration_ns, &nodes, op.experts, op.method});
      }
      ops += graph.ops.size();
    }
  }
  return ledger;
}

// The server's graphs that are the client's first ones. A server may have had other clients with the same graphs, and
// then the calendar's time decides.
std::span<const ComputedGraph> line_up(const std::vector<ComputedGraph>& sent, const std::vector<ComputedGraph>& served,
                                       int64_t calendar_offset_ns) {
  constexpr size_t kComparedGraphs = 64;
  std::optional<size_t> best;
  const auto distance_ns = [&](size_t first) {
    return std::abs(served[first].start_ns + calendar_offset_ns - sent.front().start_ns);
  };
  for (size_t first = 0; first < served.size(); ++first) {
    const size_t count = std::min({kComparedGraphs, sent.size(), served.size() - first});
    const bool fits = std::ranges::equal(std::span(sent).first(count), std::span(served).subspan(first, count), {},
                                         &ComputedGraph::digest, &ComputedGraph::digest);
    if (fits && (!best || distance_ns(first) < distance_ns(*best))) best = first;
  }
  if (!best) return {};
  const std::span<const ComputedGraph> rest = std::span(served).subspan(*best);
  return {rest.begin(), std::ranges::mismatch(rest, sent, {}, &ComputedGraph::digest, &ComputedGraph::digest).in1};
}

// Where the client waited for a split, and the first copy of its results. Either may be null.
struct Answer {
  model::Span* wait = nullptr;
  model::Span* copy = nullptr;
};

Answer answer_to(const model::Split& split, model::Trace& piece) {
  Answer answer;
  for (model::Span& span : std::span(piece.spans).subspan(size_t{split.span} + 1)) {
    if (span.kind == model::SpanKind::kSplit && (answer.wait || piece.splits[span.split()].backend == split.backend))
      break;
    if (span.kind == model::SpanKind::kWait && span.name() == split.backend && !answer.wait) answer.wait = &span;
    const model::Copy* copy = span.kind == model::SpanKind::kCopy ? &piece.copies[span.copy()] : nullptr;
    if (copy && copy->backend == split.backend && copy->direction == model::Direction::kDeviceToHost && !answer.copy)
      answer.copy = &span;
    if (answer.wait && answer.copy) break;
  }
  return answer;
}

// One backend of the client, and the one of the server that did its work.
class JoinedDevice {
 public:
  JoinedDevice(std::string backend, const std::vector<ComputedGraph>& sent, std::span<const ComputedGraph> served,
               std::shared_ptr<const Ledger> server, std::string served_by)
      : backend_(std::move(backend)), served_(served), server_(std::move(server)), served_by_(std::move(served_by)) {
    for (const ComputedGraph& graph : sent) sent_ns_.push_back(graph.start_ns);
    for (size_t i = 0; i < served.size(); ++i) {
      // Each graph bounds the clocks' offset for its own and the neighbouring windows, between which clocks drift
      // little.
      for (const int64_t step : {-1, 0, 1}) {
        int64_t& offset_ns = offsets_ns_.try_emplace(served[i].start_ns / kWindowNs + step, INT64_MIN).first->second;
        offset_ns = std::max(offset_ns, sent_ns_[i] - served[i].start_ns);
      }
    }
  }

  void amend(model::Trace& piece) const {
    describe(piece.run);
    const model::StringId backend = piece.strings.intern(backend_);
    model::GroupIndex groups(piece);
    for (model::Split& split : piece.splits) {
      const ComputedGraph* graph = split.backend == backend ? served_for(piece, split) : nullptr;
      if (!graph) continue;
      const int64_t sent_ns = split.submitted_ns.value_or(0);
      const Answer answer = answer_to(split, piece);
      int64_t start_ns = graph->start_ns + offsets_ns_.at(graph->start_ns / kWindowNs);
      if (answer.wait) start_ns = std::min(start_ns, answer.wait->end_ns() - graph->duration_ns);
      model::Span& span = piece.spans[split.span];
      span.start_ns = std::max(start_ns, sent_ns);
      span.duration_ns = graph->duration_ns;
      span.method = model::Method::kHostClock;
      if (answer.copy && answer.wait) {
        // What is left of the wait went into fetching the result.
        const int64_t end_ns = answer.wait->end_ns();
        answer.copy->start_ns = std::clamp(span.end_ns(), answer.wait->start_ns, end_ns);
        answer.copy->duration_ns = end_ns - answer.copy->start_ns;
        // The client may have queued the copy, and then waited for both.
        if (answer.copy > answer.wait) answer.wait->duration_ns = answer.copy->start_ns - answer.wait->start_ns;
      }
      if (!graph->ops.empty()) add_ops(*graph, split, groups, piece);
    }
  }

 private:
  static constexpr int64_t kWindowNs = 2'000'000'000;

  // Each reading of a capture may give a time a little differently.
  const ComputedGraph* served_for(const model::Trace& piece, const model::Split& split) const {
    const int64_t sent_ns = split.submitted_ns.value_or(0);
    auto nearest = std::ranges::lower_bound(sent_ns_, sent_ns);
    if (nearest == sent_ns_.end() ||
        (nearest != sent_ns_.begin() && sent_ns - *std::prev(nearest) < *nearest - sent_ns))
      --nearest;
    const auto place = static_cast<size_t>(nearest - sent_ns_.begin());
    return place < served_.size() && served_[place].digest == digest_of_nodes(piece, split) ? &served_[place] : nullptr;
  }

  static void add_ops(const ComputedGraph& graph, model::Split& split, model::GroupIndex& groups, model::Trace& piece) {
    const model::Span& span = piece.spans[split.span];
    split.has_ops = true;
    split.first_op = static_cast<uint32_t>(piece.ops.size());
    split.op_count = static_cast<uint32_t>(graph.ops.size());
    for (const ServedOp& op : graph.ops) {
      model::GroupId group = groups.find(split.graph, op.nodes->front(), [&](const model::OpGroup& other) {
        return other.backend == split.backend && other.nodes == *op.nodes;
      });
      if (group == kNone) group = groups.add({split.graph, split.backend, *op.nodes, {}});
      piece.ops.push_back({span.start_ns + op.offset_ns, op.duration_ns, split.span, group, op.experts, span.track,
                           model::SpanKind::kOp, op.method});
    }
  }

  void describe(model::Run& run) const {
    const model::Run& served = server_->run;
    const bool on_device = served_.front().threads == 0;
    const auto own = std::ranges::find(served.devices, served_by_, &model::Device::backend);
    const std::string description = !on_device
                                        ? base::count_with_noun(served_.front().threads, "thread") + " of " + served.cpu
                                    : own == served.devices.end() ? ""
                                                                  : own->description;
    for (model::Device& device : run.devices) {
      if (device.backend == backend_ && !description.empty()) device.description = description;
    }
    const analyze::Roofs roofs(served, served_by_, on_device, served_.front().threads);
    for (const std::string_view kind :
         {model::roof::kMemory, model::roof::kF32, model::roof::kTf32, model::roof::kF16, model::roof::kInt8}) {
      if (const std::optional<double> rate = roofs.rate(kind))
        run.roofs.insert(run.roofs.begin(), {backend_, std::string(kind), *rate, 0, 0});
    }
    std::erase_if(run.caveats, [&](const model::Caveat& it) {
      return it.id == "no-collector" && it.text.find(backend_) != std::string::npos;
    });
    if (served_.size() < sent_ns_.size()) {
      run.add_note("rpc-cut-short",
                   fmt::format("The capture of the server behind {} has only the first {} of its {} graphs.", backend_,
                               served_.size(), sent_ns_.size()));
    }
  }

  std::string backend_;
  std::vector<int64_t> sent_ns_;
  std::span<const ComputedGraph> served_;
  std::shared_ptr<const Ledger> server_;
  std::string served_by_;
  std::map<int64_t, int64_t> offsets_ns_;  // from the server's clock to the client's, by window
};

}  // namespace

void join_rpc_server(FilteredRun& client, const FilteredRun& server) {
  const std::shared_ptr<const Ledger> sent = ledger_of(client, Side::kClient);
  if (sent->of_backend.empty())
    throw base::usage_error(fmt::format(
        "{} sent no graph to an RPC server; name the client's capture first, or compare runs with `opscope diff`",
        client.name));
  const std::shared_ptr<const Ledger> served = ledger_of(server, Side::kServer);
  const int64_t calendar_offset_ns =
      (served->run.start_unix_ms.value_or(0) - sent->run.start_unix_ms.value_or(0)) % 1'000'000'000'000 * 1'000'000;
  bool has_joined = false;
  for (const auto& [backend, sent_graphs] : sent->of_backend) {
    for (const auto& [served_by, served_graphs] : served->of_backend) {
      const std::span<const ComputedGraph> own = model::is_rpc_server(served_by)
                                                     ? std::span<const ComputedGraph>()
                                                     : line_up(sent_graphs, served_graphs, calendar_offset_ns);
      if (own.empty()) continue;
      const auto device = std::make_shared<const JoinedDevice>(backend, sent_graphs, own, served, served_by);
      client.source.amend([device](model::Trace& piece) { device->amend(piece); });
      has_joined = true;
      break;
    }
  }
  if (!has_joined)
    throw base::usage_error(
        fmt::format("{} is no capture of an RPC server that {} used: it computed none of that client's graphs",
                    server.name, client.name));
}

}  // namespace opscope::library
