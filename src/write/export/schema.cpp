// The database's tables, and how a run fills them. docs/query.md describes each column.
#include <fmt/format.h>

#include "analyze/names.h"
#include "analyze/report.h"
#include "analyze/tables/imported.h"
#include "analyze/tables/row_set.h"
#include "write/export/database.h"
#include "write/export/slices.h"

namespace opscope::write {
namespace {

using analyze::Cell;
using analyze::Profile;
using analyze::text_or_unknown;
using analyze::whole;
using model::kNone;

constexpr const char* kSchema = R"(
PRAGMA user_version = 1;
CREATE TABLE run (key TEXT PRIMARY KEY, value);
CREATE TABLE findings (id TEXT, text TEXT, advice TEXT, cost_ns INTEGER);
CREATE TABLE phases (name TEXT, context INTEGER, graphs INTEGER, tokens INTEGER, total_ns INTEGER, tokens_per_second REAL);
CREATE TABLE stages (name TEXT, settings TEXT, parent TEXT, role TEXT, runs INTEGER, tokens INTEGER, total_ns INTEGER, tokens_per_second REAL);
CREATE TABLE steps (id INTEGER PRIMARY KEY, phase TEXT, context INTEGER, tokens INTEGER, depth INTEGER, start_ns INTEGER, duration_ns INTEGER);
CREATE TABLE tracks (id INTEGER PRIMARY KEY, name TEXT, pid INTEGER, on_device INTEGER);
CREATE TABLE spans (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES spans, kind TEXT, name TEXT, track INTEGER REFERENCES tracks, step INTEGER REFERENCES steps, start_ns INTEGER, duration_ns INTEGER, method TEXT);
CREATE TABLE nodes (id INTEGER PRIMARY KEY, name TEXT, backend TEXT, phase TEXT, context INTEGER, tensor TEXT, layer INTEGER, weight TEXT, shape TEXT, kernels TEXT, flops INTEGER, bytes INTEGER, method TEXT);
CREATE TABLE runs (id INTEGER PRIMARY KEY, node INTEGER REFERENCES nodes, span INTEGER REFERENCES spans, track INTEGER REFERENCES tracks, step INTEGER REFERENCES steps, start_ns INTEGER, duration_ns INTEGER, self_ns INTEGER, calls NUMERIC, total_ns NUMERIC);
CREATE VIEW ops AS SELECT runs.*, name, backend, phase, context, tensor, layer, weight, shape, kernels, flops, bytes, method FROM runs JOIN nodes ON nodes.id = runs.node;
CREATE TABLE kernels (op INTEGER REFERENCES runs, name TEXT, grid TEXT, block TEXT, start_ns INTEGER, duration_ns INTEGER);
CREATE TABLE copies (span INTEGER REFERENCES spans, name TEXT, backend TEXT, phase TEXT, tensor TEXT, bytes INTEGER, calls INTEGER, start_ns INTEGER, duration_ns INTEGER);
CREATE TABLE buffers (name TEXT, usage TEXT, on_host INTEGER, bytes INTEGER, allocated_ns INTEGER, freed_ns INTEGER);
CREATE TABLE counters (name TEXT, pid INTEGER, time_ns INTEGER, value REAL);
CREATE TABLE stacks (stack TEXT, leaf TEXT, weight NUMERIC);
)";

Cell id_or_null(uint32_t id) { return id == kNone ? Cell() : Cell(int64_t{id}); }
Cell known(std::optional<int64_t> value) { return value ? Cell(*value) : Cell(); }
Cell context_cell(const Profile& profile, uint32_t context) {
  return profile.timeline.number_of(context) ? whole(profile.timeline.number_of(context)) : Cell();
}

void copy_table(Database& database, const analyze::Table& table, std::initializer_list<std::string_view> keys) {
  const auto insert = database.inserter(table.key, keys.size());
  for (const std::vector<Cell>& row : table.rows) {
    std::vector<Cell> cells;
    for (const std::string_view key : keys) {
      const auto column =
          static_cast<size_t>(std::ranges::find(table.columns, key, &analyze::Column::key) - table.columns.begin());
      cells.push_back(column < row.size() ? row[column] : Cell());
    }
    insert(cells);
  }
}

void add_report(const Profile& profile, Database& database) {
  const analyze::Report report = analyze::make_report(profile, {});
  const auto add_fact = database.inserter("run", 2);
  for (const analyze::Fact& fact : report.summary) {
    if (const auto* cell = std::get_if<Cell>(&fact.value)) add_fact({fact.key, *cell});
    if (const auto* flag = std::get_if<bool>(&fact.value)) add_fact({fact.key, int64_t{*flag}});
    if (const auto* words = std::get_if<std::vector<std::string>>(&fact.value))
      add_fact({fact.key, fmt::format("{}", fmt::join(*words, " "))});
  }
  for (const auto& [name, version] : profile.trace.run.versions) add_fact({"version." + name, version});
  for (const auto& [cause, count] : profile.trace.run.lost) add_fact({"lost." + cause, count});
  const auto add_finding = database.inserter("findings", 4);
  for (const analyze::Finding& finding : report.findings)
    add_finding({finding.id, finding.text, finding.advice_with_paste(), finding.cost_ns});
  if (const analyze::Table* phases = report.find_table("phases"))
    copy_table(database, *phases, {"name", "context", "graphs", "tokens", "total_ns", "tokens_per_second"});
  copy_table(database, analyze::stages_table(profile),
             {"name", "settings", "parent", "role", "runs", "tokens", "total_ns", "tokens_per_second"});
}

std::pair<const char*, Cell> kind_and_name(const model::Trace& trace, const model::Span& span) {
  switch (span.kind) {
    case model::SpanKind::kCall: return {"call", {}};
    case model::SpanKind::kGraph: return {"graph", {}};
    case model::SpanKind::kSplit: return {"split", trace.strings[trace.splits[span.subject].backend]};
    case model::SpanKind::kCopy: return {"copy", analyze::copy_name(trace.copies[span.subject].direction)};
    case model::SpanKind::kWait: return {"wait", trace.name_of(span)};
    default: return {"task", trace.name_of(span)};
  }
}

void add_timeline(const Profile& profile, Database& database) {
  const model::Trace& trace = profile.trace;
  const auto add_step = database.inserter("steps", 7);
  for (size_t id = 0; id < profile.timeline.steps.size(); ++id) {
    const analyze::Step& step = profile.timeline.steps[id];
    add_step({whole(id), name_of(step.phase), context_cell(profile, step.context), known(step.tokens),
              known(step.depth), step.start_ns, step.duration_ns()});
  }
  const auto add_track = database.inserter("tracks", 4);
  for (size_t id = 0; id < trace.tracks.size(); ++id) {
    const model::Track& track = trace.tracks[id];
    add_track({whole(id), trace.strings[track.name], whole(pid_of(trace, track.process)), int64_t{track.on_device}});
  }
  const auto add_span = database.inserter("spans", 9);
  for (size_t id = 0; id < trace.spans.size(); ++id) {
    const model::Span& span = trace.spans[id];
    const auto [kind, name] = kind_and_name(trace, span);
    add_span({whole(id), id_or_null(span.parent), kind, name, whole(span.track),
              id_or_null(profile.timeline.step_of[id]), span.start_ns, span.duration_ns,
              analyze::method_name(span.method)});
  }
}

void add_nodes(const Profile& profile, Database& database) {
  const model::Trace& trace = profile.trace;
  const auto add_node = database.inserter("nodes", 13);
  for (size_t id = 0; id < profile.totals.size(); ++id) {
    const analyze::OpTotal& total = profile.totals[id];
    const model::OpGroup& group = profile.group_of(total);
    const analyze::Stage& stage = profile.stages[total.stage];
    add_node({whole(id), analyze::op_name(trace, group), text_or_unknown(trace.strings[group.backend]),
              name_of(stage.phase), context_cell(profile, stage.context),
              text_or_unknown(trace.strings[trace.graphs[group.graph].tensors[group.nodes.back()].name]),
              known(profile.layer_of(group)), text_or_unknown(analyze::weight_name(trace, group)),
              analyze::shape_name(trace, group), text_or_unknown(analyze::kernel_names(trace, group)),
              total.cost ? whole(total.cost->flops / total.calls) : Cell(),
              total.cost ? whole(total.cost->bytes() / total.calls) : Cell(), analyze::method_name(total.method)});
  }
}

void add_runs(const Profile& profile, Database& database) {
  const model::Trace& trace = profile.trace;
  const auto add_run = database.inserter("runs", 10);
  const auto add_kernel = database.inserter("kernels", 6);
  const auto add_copy = database.inserter("copies", 9);
  const auto size_of = [](const auto& extents) {
    return extents[0] ? Cell(fmt::format("{}", fmt::join(extents, "x"))) : Cell();
  };
  profile.for_each_op([&](uint32_t total, const model::Span& op, analyze::Weight weight, const model::Split& split) {
    const auto id = static_cast<uint32_t>(&op - trace.ops.data());
    const int64_t nested_ns = id < trace.imported.nested_ns.size() ? trace.imported.nested_ns[id] : 0;
    add_run({whole(id), whole(total), whole(split.span), whole(op.track),
             id_or_null(profile.timeline.step_of[split.span]), op.start_ns, op.duration_ns, op.duration_ns - nested_ns,
             weight.calls, weight.time * static_cast<double>(op.duration_ns)});
    for (const model::Span& run : std::ranges::equal_range(trace.kernel_runs, id, {}, &model::Span::parent)) {
      const model::Kernel& kernel = trace.kernels[run.subject];
      add_kernel({whole(id), trace.strings[kernel.name], size_of(kernel.grid), size_of(kernel.block), run.start_ns,
                  run.duration_ns});
    }
  });
  for (const uint32_t index : profile.copy_spans) {
    const model::Span& span = trace.spans[index];
    const model::Copy& copy = trace.copies[span.subject];
    add_copy({whole(index), analyze::copy_name(copy.direction), trace.strings[copy.backend],
              name_of(profile.stages[profile.stage_of_span(index)].phase), text_or_unknown(trace.strings[copy.tensor]),
              copy.bytes, whole(1), span.start_ns, span.duration_ns});
  }
  for (size_t id = 0; id < profile.totals.size(); ++id) {
    const model::OpTally* tally = profile.totals[id].tally;
    if (!tally) continue;
    const model::OpGroup& group = trace.groups[tally->group];
    if (tally->is_copy) {
      add_copy({{},
                analyze::op_name(trace, group),
                trace.strings[group.backend],
                {},
                {},
                {},
                tally->calls,
                {},
                tally->total_ns});
    } else if (tally->each_ns.empty()) {
      add_run({{}, whole(id), {}, {}, {}, {}, {}, {}, tally->calls > 0 ? Cell(tally->calls) : Cell(), tally->total_ns});
    }
    for (const int64_t ns : tally->each_ns) add_run({{}, whole(id), {}, {}, {}, {}, ns, ns, whole(1), ns});
  }
}

void add_memory_and_stacks(const model::Trace& trace, Database& database) {
  const auto add_buffer = database.inserter("buffers", 6);
  for (const model::Buffer& buffer : trace.buffers) {
    constexpr std::array kUsages = {"other", "weights", "compute"};
    add_buffer({trace.strings[buffer.name], kUsages[static_cast<size_t>(buffer.usage)], int64_t{buffer.on_host},
                buffer.bytes, buffer.allocated_ns, known(buffer.freed_ns)});
  }
  const auto add_sample = database.inserter("counters", 4);
  for (const Series& series : counters_of(trace)) {
    for (const model::CounterSample& sample : series.samples)
      add_sample({series.name, whole(pid_of(trace, series.process)), sample.time_ns, sample.value});
  }
  const auto add_stack = database.inserter("stacks", 3);
  for (const model::Stack& stack : trace.imported.stacks) {
    std::string frames;
    for (const model::StringId frame : stack.frames) frames += (frames.empty() ? "" : ";") + trace.strings[frame];
    add_stack({frames, trace.strings[stack.frames.back()], stack.weight});
  }
}

}  // namespace

Database Database::of(const Profile& profile) {
  Database database;
  database.execute(kSchema);
  database.execute("BEGIN");
  add_report(profile, database);
  add_timeline(profile, database);
  add_nodes(profile, database);
  add_runs(profile, database);
  add_memory_and_stacks(profile.trace, database);
  database.execute("COMMIT");
  return database;
}

}  // namespace opscope::write
