#include "analyze/predict/prediction_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyze/summary.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

constexpr size_t kMostOpsOfPrediction = 4;

std::string name_of(Basis basis) {
  constexpr std::array kNames = {"recorded", "measured", "scaled", "datasheet"};
  return kNames[static_cast<size_t>(basis)];
}

std::string title_of(const Prediction& it) { return it.change->title().empty() ? "(none)" : it.change->title(); }

std::string how_to(const Profile& profile, const Prediction& it) {
  const Change& change = *it.change;
  const Program program(profile.catalog.run.processes[it.stage->process], &profile.catalog.run);
  std::vector<std::string> steps;
  for (const auto& [flag, value] : change.flags_for(program)) steps.push_back(flag + " " + value);
  // The gain then comes from slots that the run left empty.
  if (change.slots && change.slots == program.number({"-np", "--parallel"}, "LLAMA_ARG_N_PARALLEL"))
    steps.emplace_back("with every slot busy");
  if (it.context_tokens && program.is_llama_cpp() && program.has(Knob::kContextTokens))
    steps.push_back(program.spell(Knob::kContextTokens, *it.context_tokens));
  for (const std::string& flag : change.flags_to_drop_for(program)) steps.push_back("without " + flag);
  if (!program.is_llama_cpp()) {
    if (change.slots) steps.push_back(program.spell(Knob::kSlots, *change.slots));
    if (change.microbatch_tokens) steps.push_back(program.spell(Knob::kMicrobatchTokens, *change.microbatch_tokens));
    if (change.gpu_layers) steps.push_back(program.spell(Knob::kGpuLayers, *change.gpu_layers));
    if (change.key_type && program.is_ollama())
      steps.push_back(fmt::format("OLLAMA_KV_CACHE_TYPE={}", change.key_type->name));
  }
  if (!change.weights.empty()) steps.emplace_back(steps.empty() ? "another model file" : "and another model file");
  return fmt::format("{}", fmt::join(steps, " "));
}

Cell yes_or_no(std::optional<bool> answer) { return answer ? Cell(*answer ? "yes" : "no") : Cell(); }

Table rates_table(const Profile& profile, std::span<const Prediction> predictions,
                  const PredictionReportOptions& options) {
  Table table{"predictions",
              options.is_ranking ? "Changes that would gain most, in tokens/s" : "Predicted tokens/s",
              {},
              {},
              {}};
  const int if_verified = options.measured_speedups.empty() ? Column::kDataOnly : Column::kAlways;
  table.columns = Columns{{"change", "change", Unit::kText, options.is_ranking ? Column::kAlways : Column::kDataOnly}} +
                  stage_columns(profile) +
                  Columns{{"recorded_tokens_per_second", "recorded", Unit::kNumber, 2},
                          {"tokens_per_second", "predicted", Unit::kNumber},
                          {"low", "low", Unit::kNumber, 1},
                          {"high", "high", Unit::kNumber, 1},
                          {"gain", "gain", Unit::kChange},
                          {"measured_gain", "measured gain", Unit::kChange, if_verified},
                          {"fits", "fits", Unit::kText, 4},
                          {"method", "method", Unit::kText, 3},
                          {"flags", "to get it", Unit::kText, 5},
                          {"bandwidth_rule_tokens_per_second", "", Unit::kNumber, Column::kDataOnly},
                          {"why_not", "", Unit::kText, Column::kDataOnly}};
  for (const Prediction& it : predictions) {
    const auto measured = options.measured_speedups.find(&it);
    const bool knows_room =
        std::ranges::all_of(it.memory,
                            [](const MemoryNeed& need) { return need.room_bytes || need.backend == kCpuBackend; }) &&
        std::ranges::any_of(it.memory, [](const MemoryNeed& need) { return need.room_bytes.has_value(); });
    table.rows.push_back(
        Cells{title_of(it)} + stage_cells(profile, *it.stage) + Cells{it.recorded_rate} +
        (it.rate ? Cells{it.rate->value, it.rate->low, it.rate->high, it.rate->value / it.recorded_rate - 1}
                 : Cells(4)) +
        Cells{measured == options.measured_speedups.end() ? Cell() : Cell(measured->second - 1),
              yes_or_no(knows_room || !it.may_fit() ? std::optional(it.may_fit()) : std::nullopt),
              it.rate ? Cell(name_of(it.basis)) : Cell(), it.rate ? text_or_unknown(how_to(profile, it)) : Cell(),
              cell_of(it.rule_of_thumb), text_or_unknown(it.obstacle)});
    if (!it.rate)
      table.notes.push_back(fmt::format("No number for {}: {}.", profile.stage_name(*it.stage), it.obstacle));
  }
  if (std::ranges::any_of(predictions, [](const Prediction& it) { return it.change->slots.has_value(); }))
    table.notes.emplace_back(
        "With slots, decode's rate is that of all of them together, while each has a request. Each keeps the context "
        "that a slot has now.");
  for (const auto& [reason, titles] : options.unranked)
    table.notes.push_back(fmt::format("No number for {}: {}.", fmt::join(titles, ", "), reason));
  if (predictions.empty() && options.unranked.empty())
    table.notes.emplace_back(
        "None of the usual changes would gain 1%: q8_0 or q4_0 weights, the KV cache's type, batch size, placement, "
        "slots or draft length. `opscope tune` tries threads and other flags.");
  if (!predictions.empty())
    table.notes.emplace_back("Rates are of a warm run. They say nothing about the quality of the output.");
  table.explains_absence = true;
  return table;
}

Table causes_table(const Profile& profile, std::span<const Prediction> predictions) {
  Table table{"causes", "What accounts for it, per token", {}, {}, {}};
  table.columns = Columns{{"change", "", Unit::kText, Column::kDataOnly}} + stage_columns(profile) +
                  Columns{{"name", "op"},
                          {"recorded_ns", "recorded", Unit::kTime},
                          {"predicted_ns", "predicted", Unit::kTime},
                          {"difference_ns", "difference", Unit::kTimeChange},
                          {"method", "method", Unit::kText, 1}};
  for (const Prediction& it : predictions) {
    for (const OpChange& op : std::span(it.ops).first(std::min(it.ops.size(), kMostOpsOfPrediction))) {
      table.rows.push_back(Cells{title_of(it)} + stage_cells(profile, *it.stage) +
                           Cells{op.name, whole(op.before_ns), whole(op.after_ns), whole(op.after_ns - op.before_ns),
                                 name_of(op.basis)});
    }
  }
  return table;
}

Table needs_table(const Profile& profile, std::span<const Prediction> predictions) {
  Table table{"memory", "Predicted memory", {}, {}, {}};
  table.columns = {
      {"change", "", Unit::kText, Column::kDataOnly},
      {"context", "context", Unit::kCount, profile.has_several_contexts() ? Column::kAlways : Column::kDataOnly},
      {"backend", "backend"},
      {"weights_bytes", "weights", Unit::kBytes},
      {"kv_cache_bytes", "KV cache", Unit::kBytes},
      {"compute_bytes", "compute", Unit::kBytes, 1},
      {"total_bytes", "total", Unit::kBytes},
      {"room_bytes", "room", Unit::kBytes},
      {"fits", "fits"}};
  std::set<std::pair<const Change*, uint32_t>> listed;
  for (const Prediction& it : predictions) {
    if (it.memory.empty() || !listed.insert({it.change, it.stage->context}).second) continue;
    for (const MemoryNeed& need : it.memory) {
      table.rows.push_back({title_of(it), whole(profile.number_of(it.stage->context)), need.backend,
                            whole(need.weights_bytes), whole(need.kv_cache_bytes), whole(need.compute_bytes),
                            whole(need.total_bytes()), whole(need.room_bytes), yes_or_no(need.fits())});
    }
  }
  return table;
}

}  // namespace

Report prediction_report(const Profile& profile, std::span<const Prediction> predictions,
                         const PredictionReportOptions& options) {
  Report report;
  add_summary(profile, report);
  report.heading.resize(std::min<size_t>(report.heading.size(), 2));
  if (!options.is_ranking && !predictions.empty()) report.heading.push_back("With " + title_of(predictions.front()));
  if (!options.why_not_measured.empty())
    report.notes.push_back(
        {"not-measured", fmt::format("The ops were scaled, and not run: {}.", options.why_not_measured)});
  report.main_table = "predictions";
  report.tables = {rates_table(profile, predictions, options), causes_table(profile, predictions),
                   needs_table(profile, predictions)};
  report.tables[1].data_only = report.tables[2].data_only = options.is_ranking;
  return report;
}

}  // namespace opscope::analyze
