#include "read/importer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/digest.h"
#include "base/error.h"
#include "model/ggml_ids.h"
#include "privacy/quoting.h"
#include "read/input/cursor.h"
#include "read/input/limits.h"

namespace opscope::read {
namespace {

constexpr size_t kRejectsShown = 3;
constexpr size_t kRejectBytesShown = 90;

model::Tensor tensor_of(const TensorFacts& facts, model::Strings& strings) {
  model::Tensor tensor;
  tensor.name = strings.intern(facts.name);
  tensor.shape_unknown = !facts.shape;
  tensor.shape = facts.shape.value_or(Shape{1, 1, 1, 1});
  tensor.strides = facts.strides;
  tensor.type = strings.intern(facts.type);
  if (const model::ggml::Type* type = model::ggml::type_named(facts.type)) {
    tensor.block_elements = type->block_elements;
    tensor.block_bytes = type->block_bytes;
  }
  return tensor;
}

// No file says which op made a source, so each op is a graph of its own.
model::Graph graph_of(const OpFacts& facts, model::Strings& strings) {
  model::Graph graph;
  for (const std::string& op : facts.ops) {
    model::Tensor& node = graph.tensors.emplace_back(tensor_of(facts.result, strings));
    const auto sub_op = model::ggml::sub_op_named(op);
    node.op = strings.intern(op);
    node.op_class = sub_op ? strings.intern(sub_op->op_class) : node.op;
    node.shape_label = strings.intern(facts.shape_label);
    // A file describes only a fused group's first node, and another framework's shapes are only stand-ins.
    node.sources_unknown =
        graph.node_count > 0 || facts.sources.empty() || !facts.sources[0] || !facts.shape_label.empty();
    node.parameters_unknown = graph.node_count > 0 || facts.parameters == std::array<int32_t, 16>{};
    if (graph.node_count > 0) node.sources[0] = graph.node_count - 1;
    ++graph.node_count;
  }
  if (!facts.costs_like.empty()) graph.tensors[0].op_class = strings.intern(facts.costs_like);
  graph.tensors[0].parameters = facts.parameters;
  for (size_t slot = 0; slot < std::min(facts.sources.size(), graph.tensors[0].sources.size()); ++slot) {
    const std::optional<TensorFacts>& source = facts.sources[slot];
    if (!source) continue;
    graph.tensors[0].sources[slot] = static_cast<uint32_t>(graph.tensors.size());
    graph.tensors.push_back(tensor_of(*source, strings));
  }
  return graph;
}

// Where tokens are not counted, each run's time per token counts alike.
std::optional<double> joint_rate(const model::PhaseTotal& a, const model::PhaseTotal& b) {
  const double rate_a = a.tokens_per_second.value_or(0);
  const double rate_b = b.tokens_per_second.value_or(0);
  if (rate_a <= 0 || rate_b <= 0) return rate_a > 0 ? a.tokens_per_second : b.tokens_per_second;
  const auto runs_a = static_cast<double>(a.runs);
  const auto runs_b = static_cast<double>(b.runs);
  return (runs_a + runs_b) / (runs_a / rate_a + runs_b / rate_b);
}

bool has_decimal_comma(std::string_view json) {
  for (Cursor cursor(json); cursor.seek("\":");) {
    if (cursor.skip("#,#")) return true;
  }
  return false;
}

}  // namespace

Importer::Importer() {
  trace.run.processes.emplace_back();
  trace.run.description.emplace();
  trace.run.covers_all_time = false;
}

void Importer::add_format(std::string_view name) {
  if (std::ranges::count(formats_, name) == 0) formats_.emplace_back(name);
}

uint32_t Importer::group_of(const OpFacts& facts) {
  model::Graph graph = graph_of(facts, trace.strings);
  const model::StringId backend = trace.strings.intern(facts.backend);
  std::string key;
  base::append_bytes(key, backend, facts.parameters, graph.tensors.size());
  for (const model::Tensor& t : graph.tensors)
    base::append_bytes(key, t.name, t.op, t.op_class, t.type, t.shape, t.strides, t.sources, t.shape_label,
                       t.shape_unknown);
  for (const uint32_t kernel : facts.kernels) base::append_bytes(key, kernel);
  if (const auto& work = facts.stated_work) base::append_bytes(key, work->dtype, work->ops.value_or(-1), work->bytes);

  const auto [entry, is_new] = groups_.try_emplace(std::move(key), trace.groups.size());
  if (is_new) {
    graph.family = static_cast<uint32_t>(trace.graphs.size());
    std::vector<uint32_t> nodes(graph.node_count);
    std::iota(nodes.begin(), nodes.end(), 0);
    trace.groups.push_back({graph.family, backend, nodes, facts.kernels, facts.stated_work});
    trace.graphs.push_back(std::move(graph));
  }
  return entry->second;
}

uint32_t Importer::kernel_of(const model::Kernel& kernel) {
  std::string key;
  base::append_bytes(key, kernel.name, kernel.grid, kernel.block, kernel.registers, kernel.shared_bytes);
  const auto [entry, is_new] = kernels_.try_emplace(std::move(key), trace.kernels.size());
  if (is_new) trace.kernels.push_back(kernel);
  return entry->second;
}

int64_t Importer::admit(int64_t duration_ns) {
  if ((admitted_ns_ += duration_ns) > limit::kClockNs)
    throw base::broken_input("its times add up to more than a hundred years; is the file damaged?");
  return duration_ns;
}

model::OpTally& Importer::add_tally(uint32_t group, bool on_device, int64_t calls, int64_t total_ns) {
  const auto [entry, is_new] = tallies_.try_emplace(group, trace.tallies.size());
  model::OpTally& tally = is_new ? trace.tallies.emplace_back() : trace.tallies[entry->second];
  tally.group = group;
  tally.on_device = on_device;
  tally.calls = std::min(tally.calls + calls, limit::kCount);
  tally.total_ns += admit(total_ns);
  return tally;
}

void Importer::add_single_run(uint32_t group, int64_t duration_ns) {
  add_tally(group, true, 1, duration_ns).each_ns.push_back(duration_ns);
}

uint32_t Importer::add_phase_total(model::PhaseTotal timed) {
  admit(timed.total_ns);
  const auto [entry, is_new] =
      phase_totals_.try_emplace({timed.name, timed.settings, timed.parent}, trace.phase_totals.size());
  if (is_new) {
    trace.phase_totals.push_back(std::move(timed));
    return entry->second;
  }
  model::PhaseTotal& known = trace.phase_totals[entry->second];
  known.tokens_per_second = joint_rate(known, timed);
  known.total_ns += timed.total_ns;
  known.runs = std::min(known.runs + timed.runs, limit::kCount);
  if (timed.tokens) known.tokens = std::min(known.tokens.value_or(0) + *timed.tokens, limit::kCount);
  if (known.tokens && known.total_ns > 0)
    known.tokens_per_second = 1e9 * static_cast<double>(*known.tokens) / static_cast<double>(known.total_ns);
  known.first_tokens += timed.first_tokens;
  known.is_per_request = known.is_per_request && timed.is_per_request;
  known.samples_ns.insert(known.samples_ns.end(), timed.samples_ns.begin(), timed.samples_ns.end());
  return entry->second;
}

void Importer::mark_incomplete(std::string_view why) {
  if (trace.run.why_incomplete.empty()) trace.run.why_incomplete = why;
}

void Importer::mark_unfinished(const std::string& evidence) {
  mark_incomplete("the log shows a run that did not finish");
  warn({std::string(model::warning::kUnfinishedRun), "The run did not finish: " + evidence + ".",
        "Its times cover only part of the work. Unless the log was cut, look for a crash, a time-out or a lack of "
        "memory."});
}

void Importer::reject(std::string_view text) {
  if (in_last_line) return mark_incomplete("the file is cut short in the middle of a line");
  trace.run.count_lost(line_number > 0 ? "unparsed_lines" : "unparsed_records", 1);
  if (rejected_.size() == kRejectsShown) return;
  rejected_.push_back(fmt::format("{}`{}{}`", line_number > 0 ? fmt::format("line {}, ", line_number) : "",
                                  privacy::quotable(text, kRejectBytesShown),
                                  text.size() > kRejectBytesShown ? "…" : ""));
  if (has_decimal_comma(text)) rejected_.back() += ", whose decimal comma JSON does not allow";
}

bool Importer::has_data() const {
  return !trace.spans.empty() || !trace.phase_totals.empty() || !trace.tallies.empty() || !trace.stacks.empty();
}

std::string Importer::describe_setup() const {
  const model::Run& run = trace.run;
  std::vector<std::string> parts;
  for (const char* key : {"model", "model_type", "backend", "backends", "gpu_info"}) {
    if (const auto found = run.description->settings.find(key); found != run.description->settings.end())
      parts.push_back(found->second);
  }
  for (const model::Device& device : run.devices) parts.push_back(device.description);
  parts.push_back(run.cpu);
  for (const auto& [program, version] : run.versions)
    parts.push_back(program + (program == "profiler" ? " version " : " ") + version);
  std::erase(parts, "");
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  return fmt::format("{}", fmt::join(parts, " · "));
}

model::Trace Importer::finish() {
  if (!rejected_.empty()) {
    const std::string examples = fmt::format("{}", fmt::join(rejected_, "; "));
    if (!has_data()) throw base::broken_input("it looks like a profile, but none of its data parses: " + examples);
    trace.run.add_note("unparsed", "These look like data but do not parse, and are left out: " + examples + ".");
  }
  if (!has_data() && trace.run.why_incomplete.empty()) trace.run.add_note("no-data", "The file holds no timings.");
  move_to_origin();
  trace.run.source = fmt::format("{}", fmt::join(formats_, "+"));
  trace.run.description->title = fmt::format("Imported from {}", fmt::join(formats_, ", "));
  trace.run.description->setup = describe_setup();
  // Only a file that counts tokens is one of ggml's, which has splits.
  for (model::Split& split : trace.splits) split.is_implied = trace.calls.empty();
  return std::move(trace);
}

}  // namespace opscope::read
