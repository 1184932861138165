#include "write/sql/schema.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>

#include "analyze/report.h"
#include "analyze/tables/tables.h"
#include "base/error.h"
#include "os/files.h"
#include "write/export/counters.h"

namespace opscope::write {
namespace {

using analyze::Profile;
using table::Cell;
using table::whole;

constexpr const char* kSchema = R"(
PRAGMA user_version = 1;
CREATE TABLE run (key TEXT PRIMARY KEY, value);
CREATE TABLE findings (id TEXT, text TEXT, advice TEXT, cost_ns INTEGER);
CREATE TABLE phases (name TEXT, context INTEGER, graphs INTEGER, tokens INTEGER, total_ns INTEGER, tokens_per_second REAL);
CREATE TABLE requests (request INTEGER PRIMARY KEY, context INTEGER, slot INTEGER, started_at TEXT, start_ns INTEGER, cached_tokens INTEGER, prompt_tokens INTEGER, generated_tokens INTEGER, drafted_tokens INTEGER, accepted_tokens INTEGER, context_shifts INTEGER, total_ns INTEGER, first_token_ns INTEGER, generation_ns INTEGER, max_token_ns INTEGER, tokens_per_second REAL, queue_ns INTEGER, prefill_ns INTEGER, stalled_ns INTEGER, stalled_by INTEGER REFERENCES requests, decode_ns INTEGER, drafting_ns INTEGER, sampling_ns INTEGER, shift_ns INTEGER, reply_ns INTEGER, outcome TEXT);
CREATE TABLE earlier_totals (kind TEXT, name TEXT, backend TEXT, count INTEGER, tokens INTEGER, total_ns INTEGER);
CREATE TABLE stages (name TEXT, settings TEXT, parent TEXT, role TEXT, runs INTEGER, tokens INTEGER, total_ns INTEGER, tokens_per_second REAL);
CREATE TABLE steps (id INTEGER PRIMARY KEY, phase TEXT, context INTEGER, tokens INTEGER, depth INTEGER, start_ns INTEGER, duration_ns INTEGER);
CREATE TABLE tracks (id INTEGER PRIMARY KEY, name TEXT, pid INTEGER, on_device INTEGER);
CREATE TABLE spans (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES spans, kind TEXT, name TEXT, track INTEGER REFERENCES tracks, step INTEGER REFERENCES steps, start_ns INTEGER, duration_ns INTEGER, method TEXT);
CREATE TABLE nodes (id INTEGER PRIMARY KEY, name TEXT, backend TEXT, phase TEXT, context INTEGER, tensor TEXT, layer INTEGER, weight TEXT, shape TEXT, kernels TEXT, flops INTEGER, bytes INTEGER, method TEXT, block TEXT);
CREATE TABLE runs (id INTEGER PRIMARY KEY, node INTEGER REFERENCES nodes, span INTEGER REFERENCES spans, track INTEGER REFERENCES tracks, step INTEGER REFERENCES steps, start_ns INTEGER, duration_ns INTEGER, self_ns INTEGER, calls NUMERIC, total_ns NUMERIC, cold_ns INTEGER);
CREATE VIEW ops AS SELECT runs.*, name, backend, phase, context, tensor, layer, weight, shape, kernels, flops, bytes, method, block FROM runs JOIN nodes ON nodes.id = runs.node;
CREATE TABLE kernels (op INTEGER REFERENCES runs, name TEXT, grid TEXT, block TEXT, start_ns INTEGER, duration_ns INTEGER);
CREATE TABLE thread_runs (op INTEGER REFERENCES runs, thread INTEGER, work_ns INTEGER, wait_ns INTEGER);
CREATE VIEW imbalance AS SELECT op, count(*) AS threads, avg(work_ns) AS mean_work_ns, max(work_ns) AS most_work_ns, max(work_ns) / avg(work_ns) - 1 AS imbalance FROM thread_runs GROUP BY op;
CREATE TABLE samples (time_ns INTEGER, thread INTEGER, step INTEGER REFERENCES steps, phase TEXT, op INTEGER REFERENCES runs, place TEXT, counted TEXT, count INTEGER, function TEXT, module TEXT, source TEXT, stack TEXT);
CREATE TABLE copies (span INTEGER REFERENCES spans, name TEXT, backend TEXT, phase TEXT, tensor TEXT, bytes INTEGER, calls INTEGER, start_ns INTEGER, duration_ns INTEGER);
CREATE TABLE critical_path (step INTEGER REFERENCES steps, part TEXT, start_ns INTEGER, duration_ns INTEGER);
CREATE TABLE device_waits (step INTEGER REFERENCES steps, backend TEXT, part TEXT, start_ns INTEGER, duration_ns INTEGER);
CREATE TABLE buffers (name TEXT, usage TEXT, on_host INTEGER, bytes INTEGER, allocated_ns INTEGER, freed_ns INTEGER);
CREATE TABLE counters (name TEXT, pid INTEGER, time_ns INTEGER, value REAL);
CREATE TABLE stacks (stack TEXT, leaf TEXT, weight NUMERIC);
)";

void copy_table(const table::Table& table, const char* name, std::initializer_list<std::string_view> keys,
                Database& database) {
  const auto insert = database.inserter(name, keys.size());
  for (const table::Cells& row : table.rows) {
    table::Cells cells;
    for (const std::string_view key : keys) {
      const auto column =
          static_cast<size_t>(std::ranges::find(table.columns, key, &table::Column::key) - table.columns.begin());
      cells.push_back(column < row.size() ? row[column] : Cell());
    }
    insert(cells);
  }
}

void add_facts_and_findings(const Profile& profile, Database& database) {
  const table::Report report = analyze::make_report(profile, {});
  const auto add_fact = database.inserter("run", 2);
  for (const table::Fact& fact : report.summary) {
    if (const auto* cell = std::get_if<Cell>(&fact.value)) add_fact({fact.key, *cell});
    if (const auto* flag = std::get_if<bool>(&fact.value)) add_fact({fact.key, int64_t{*flag}});
    if (const auto* words = std::get_if<std::vector<std::string>>(&fact.value))
      add_fact({fact.key, fmt::format("{}", fmt::join(*words, " "))});
  }
  for (const auto& [name, version] : profile.catalog.run.versions) add_fact({"version." + name, version});
  for (const auto& [cause, count] : profile.catalog.run.lost) add_fact({"lost." + cause, count});
  const auto add_finding = database.inserter("findings", 4);
  for (const table::Finding& finding : report.findings)
    add_finding({finding.id, finding.text, finding.advice_with_paste(), finding.cost_ns});
}

void add_buffers_and_stacks(const model::Catalog& catalog, Database& database) {
  const auto add_buffer = database.inserter("buffers", 6);
  for (const model::Buffer& buffer : catalog.buffers) {
    constexpr std::array kUsages = {"other", "weights", "compute"};
    add_buffer({catalog.strings[buffer.name], kUsages[static_cast<size_t>(buffer.usage)], int64_t{buffer.on_host},
                buffer.bytes, buffer.allocated_ns, cell_of(buffer.freed_ns)});
  }
  const auto add_stack = database.inserter("stacks", 3);
  for (const model::Stack& stack : catalog.stacks) {
    std::string frames;
    for (const model::StringId frame : stack.frames) frames += (frames.empty() ? "" : ";") + catalog.strings[frame];
    add_stack({frames, catalog.strings[stack.frames.back()], stack.weight});
  }
}

void add_counters(const Profile& profile, Database& database) {
  const auto add_sample = database.inserter("counters", 4);
  for (const Series& series : counters_of(profile)) {
    for (const model::CounterSample& sample : series.samples)
      add_sample({series.name, whole(pid_of(profile.catalog, series.process)), sample.time_ns, sample.value});
  }
}

}  // namespace

void create_tables(Database& database) { database.execute(kSchema); }

void fill_tables(const Exported& exported, const ChosenTables& chosen, Database& database) {
  const Profile& profile = exported.profile;
  database.execute("BEGIN");
  if (chosen.has_any({"run", "findings"})) add_facts_and_findings(profile, database);
  if (chosen.has_any({"phases"}))
    copy_table(analyze::phases_table(profile), "phases",
               {"name", "context", "graphs", "tokens", "total_ns", "tokens_per_second"}, database);
  if (chosen.has_any({"earlier_totals"}))
    copy_table(analyze::earlier_totals_table(profile), "earlier_totals",
               {"kind", "name", "backend", "count", "tokens", "total_ns"}, database);
  if (chosen.has_any({"requests"})) {
    copy_table(
        analyze::requests_table(profile), "requests",
        {"request",        "context",          "sequence",       "started_at",        "start_ns",       "cached_tokens",
         "prompt_tokens",  "generated_tokens", "drafted_tokens", "accepted_tokens",   "context_shifts", "total_ns",
         "first_token_ns", "generation_ns",    "max_token_ns",   "tokens_per_second", "queue_ns",       "prefill_ns",
         "stalled_ns",     "stalled_by",       "decode_ns",      "drafting_ns",       "sampling_ns",    "shift_ns",
         "reply_ns",       "outcome"},
        database);
  }
  if (chosen.has_any({"stages"})) {
    copy_table(analyze::timed_parts_table(profile), "stages",
               {"name", "settings", "parent", "role", "runs", "tokens", "total_ns", "tokens_per_second"}, database);
  }
  fill_timeline_tables(exported, chosen, database);
  if (chosen.has_any({"buffers", "stacks"})) add_buffers_and_stacks(profile.catalog, database);
  if (chosen.has_any({"counters"})) add_counters(profile, database);
  database.execute("COMMIT");
}

// SQLite needs a file that it can seek in, and the export may be a pipe.
void to_sqlite(const Exported& exported, Output& output) {
  std::optional<os::TemporaryDirectory> folder(std::in_place);
  const std::string path = folder->path() + "/run.sqlite";
  Database database = Database::create(path);
  create_tables(database);
  std::ifstream file(path, std::ios::binary);
  // Both have it open, and nothing is left behind if opscope is killed.
  folder.reset();
  fill_tables(exported, {}, database);
  constexpr std::streamsize kBlockBytes = 1 << 20;
  while (file) {
    output.text.resize(kBlockBytes);
    output.text.resize(static_cast<size_t>(file.read(output.text.data(), kBlockBytes).gcount()));
    output.flush();
  }
  if (!file.eof()) throw base::system_failure("cannot read " + path + " back");
}

}  // namespace opscope::write
