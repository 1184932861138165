// Phases and contexts.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/profile/context_facts.h"
#include "analyze/profile/rates.h"
#include "analyze/tables/row_set.h"
#include "analyze/tables/stated_totals.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

Cell count_or_zero_for_loading(const Stage& stage, std::optional<int64_t> count) {
  return count || stage.phase == Phase::kLoad ? Cell(count.value_or(0)) : Cell();
}

Cell rate_per_request(const Profile& profile, const Stage& stage) {
  const std::optional<double> ns = ns_per_token_of_request(profile, stage.context, stage.phase);
  return ns && stage.is_work() ? ratio(1e9, *ns) : Cell();
}

}  // namespace

Cells stage_cells(const Profile& profile, const Stage& stage) {
  const uint32_t context = profile.number_of(stage.context);
  return {stage.phase.name(), context ? whole(context) : Cell()};
}

Columns stage_columns(const Profile& profile, std::string phase_key) {
  return {{std::move(phase_key), "phase"},
          {"context", "context", Unit::kCount, profile.has_several_contexts() ? Column::kAlways : Column::kDataOnly}};
}

Table phases_table(const Profile& profile) {
  if (!profile.catalog.phase_totals.empty()) return phase_totals_table(profile);
  Table table{"phases", "Phases", {}, {}, {}};
  const bool shares_batches =
      std::ranges::any_of(profile.requests.totals, [](auto& it) { return it.second.shares_batches; });
  const auto wall_ns = static_cast<double>(profile.filter.clipped_ns(0, profile.catalog.run.wall_ns));
  table.columns = stage_columns(profile, "name") +
                  Columns{{"graphs", "graphs", Unit::kCount, 3},
                          {"tokens", "tokens", Unit::kCount},
                          {"depth", "depth", Unit::kText, 2},
                          {"total_ns", "time", Unit::kTime},
                          share_column(wall_ns, 1),
                          {"tokens_per_second", shares_batches ? "tokens/s in all" : "tokens/s", Unit::kNumber},
                          {"median_tokens_per_second", "median", Unit::kNumber, 3},
                          {"tokens_per_second_per_request", "per request", Unit::kNumber,
                           shares_batches ? Column::kAlways : Column::kDataOnly},
                          {"between_graphs_ns", "between graphs", Unit::kTime, 4},
                          {"graph_ns", "", Unit::kTime, Column::kDataOnly},
                          {"tokens_per_graph", "", Unit::kNumber, Column::kDataOnly},
                          {"first_depth", "", Unit::kCount, Column::kDataOnly},
                          {"last_depth", "", Unit::kCount, Column::kDataOnly},
                          {"computed_tokens", "", Unit::kCount, Column::kDataOnly},
                          {"drafting_ns", "", Unit::kTime, Column::kDataOnly}};
  // A draft model's time is in the phase that it works for.
  const bool includes_drafting =
      std::ranges::any_of(profile.stages, [](const Stage& it) { return it.drafting_ns > 0; });
  if (includes_drafting)
    table.notes.emplace_back("Times include the draft model's, and rejected drafts are not among the tokens.");
  for (const Stage& stage : profile.stages) {
    if (stage.phase == Phase::kDraft && includes_drafting) continue;
    const auto total_ns = static_cast<double>(stage.waited_ns());
    const auto tokens = static_cast<double>(stage.tokens.value_or(0));
    const std::optional<DepthRange> depths = stage.steps.depths;
    const std::string depth = depths ? depths->text() : "";
    const bool loads = stage.phase == Phase::kLoad;
    table.rows.push_back(stage_cells(profile, stage) +
                         Cells{stage.graphs, count_or_zero_for_loading(stage, stage.tokens), text_or_unknown(depth),
                               stage.waited_ns(), ratio(total_ns, wall_ns),
                               stage.tokens ? ratio(tokens * 1e9, total_ns) : Cell(),
                               cell_of(stage.median_tokens_per_second()), rate_per_request(profile, stage),
                               loads ? Cell() : Cell(stage.total_ns - stage.budget.graph_ns), stage.budget.graph_ns,
                               stage.tokens ? ratio(tokens, static_cast<double>(stage.graphs)) : Cell(),
                               depths ? Cell(depths->first) : Cell(), depths ? Cell(depths->last) : Cell(),
                               count_or_zero_for_loading(stage, stage.computed_tokens), stage.drafting_ns});
  }
  if (profile.filter.phases.empty() && profile.filter.contexts.empty() && profile.survey.has_steps) {
    const int64_t other_ns = profile.outside_steps_ns;
    table.rows.push_back({"other",
                          {},
                          whole(0),
                          whole(0),
                          {},
                          other_ns,
                          ratio(static_cast<double>(other_ns), wall_ns),
                          {},
                          {},
                          {},
                          {},
                          whole(0),
                          {},
                          {},
                          {},
                          whole(0),
                          whole(0)});
  }
  return table;
}

Table contexts_table(const Profile& profile) {
  Table table{"contexts", "Contexts", {}, {}, {}};
  const bool several_processes = profile.catalog.run.processes.size() > 1;
  table.columns = {{"context", "context", Unit::kCount},
                   {"test", "test", Unit::kText},
                   {"model", "", Unit::kText, Column::kDataOnly},
                   {"parameters", "", Unit::kCount, Column::kDataOnly},
                   {"model_title", "model", Unit::kText, 1},
                   {"pid", "pid", Unit::kText, several_processes ? 2 : Column::kDataOnly},
                   {"context_tokens", "size", Unit::kCount, 5},
                   {"batch_tokens", "batch", Unit::kCount, 6},
                   {"microbatch_tokens", "ubatch", Unit::kCount, 4},
                   {"threads", "threads", Unit::kCount, 2},
                   {"flash_attention", "flash attn", Unit::kText},
                   {"kv_type", "KV", Unit::kText, 3},
                   {"backends", "backends", Unit::kText, 3},
                   {"slots", "", Unit::kCount, Column::kDataOnly}};
  for (const ContextFacts& facts : describe_contexts(profile)) {
    const model::Context& context = profile.catalog.contexts[facts.context];
    table.rows.push_back({whole(profile.number_of(facts.context)), text_or_unknown(facts.test),
                          model_name(profile.catalog, context), facts.parameters > 0 ? whole(facts.parameters) : Cell(),
                          facts.model_title, whole(profile.catalog.run.processes[context.process].pid),
                          whole(context.context_tokens), context.batch_tokens ? whole(context.batch_tokens) : Cell(),
                          context.microbatch_tokens ? whole(context.microbatch_tokens) : Cell(),
                          facts.threads ? whole(facts.threads) : Cell(), facts.flash_attention ? "on" : "off",
                          text_or_unknown(facts.kv_type), facts.backends,
                          context.slots ? whole(context.slots) : Cell()});
  }
  table.data_only = !profile.has_several_contexts();
  return table;
}

}  // namespace opscope::analyze
