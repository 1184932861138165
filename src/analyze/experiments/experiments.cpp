#include "analyze/experiments/experiments.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyze/tables/tables.h"
#include "base/text.h"
#include "flags/words.h"
#include "os/files.h"
#include "table/units.h"

namespace opscope::analyze {
namespace {

std::string range_of(const std::set<uint64_t>& sizes) {
  return sizes.size() == 1 ? std::to_string(*sizes.begin()) : fmt::format("{}-{}", *sizes.begin(), *sizes.rbegin());
}

void add_attention(const model::Experiments& found, Report& report) {
  Table table{"replay",
              "Attention",
              {{"by", "by"},
               {"calls", "calls", Unit::kCount},
               {"queries", "queries", Unit::kText, 1},
               {"keys", "keys", Unit::kText, 1},
               {"total_ns", "time", Unit::kTime, 1},
               {"kernel_ns", "in kernels", Unit::kTime, 2},
               {"ggml_ns", "ggml's time", Unit::kTime, 2},
               {"relative_error", "largest error", Unit::kValue},
               {"reason", "", Unit::kText, Column::kDataOnly}},
              {},
              {}};
  std::array<int64_t, 2> counts{};
  for (const auto& [reason, it] : found.attention) {
    const bool replayed = reason.empty();
    counts[replayed ? 0 : 1] += it.calls;
    const std::optional<double>& error = it.largest_error;
    table.rows.push_back({replayed ? "bundle" : "ggml", it.calls, range_of(it.queries), range_of(it.keys),
                          replayed ? whole(it.total_ns) : Cell(), replayed ? whole(it.kernel_ns) : Cell(),
                          error ? whole(it.ggml_ns) : Cell(), error ? ratio(*error, 1) : Cell(),
                          text_or_unknown(reason)});
    if (!replayed) table.notes.push_back(fmt::format("ggml computed {} because {}.", format_count(it.calls), reason));
    if (replayed && !error) table.notes.emplace_back("--replay-check compares the bundle's results with ggml's.");
    if (error && !(*error <= 0.01)) {
      report.findings.push_back(
          {"replay-differs",
           std::isfinite(*error) ? fmt::format("The bundle's attention is up to {} off ggml's.", format_share(*error))
                                 : "The bundle's attention, or ggml's, is not finite.",
           "Unless you crop keys on purpose, check the manifest's scale, type and layouts, and the order of q, k and "
           "v."});
    }
  }
  if (found.attention.empty())
    report.notes.push_back(
        {"no-attention", "No FLASH_ATTN_EXT ran. Turn flash attention on, as with -fa on or --diffusion-fa."});
  report.summary.push_back({"attention_replayed", Cell(counts[0])});
  report.summary.push_back({"attention_by_ggml", Cell(counts[1])});
  report.tables.push_back(std::move(table));
}

void add_saved_files(const model::Catalog& catalog, Report& report) {
  const auto has_note = [&](std::string_view id) { return std::ranges::count(report.notes, id, &table::Note::id) > 0; };
  Table table{"saved_files",
              "Saved",
              {{"path", "path"}, {"bytes", "size", Unit::kBytes}, {"launches", "launches", Unit::kCount}},
              {},
              {},
              5};
  std::array<bool, 2> has_kind{};
  for (const model::SavedFile& file : catalog.experiments.files) {
    has_kind[file.launches > 0 ? 1 : 0] = true;
    table.rows.push_back({file.path, whole(file.bytes), file.launches > 0 ? Cell(file.launches) : Cell()});
    if (file.launches > 0)
      table.notes.push_back("A bundle is code, and holds the program's data. To run it: opscope replay " +
                            flags::shell_word(file.path));
  }
  if (catalog.run.experiments.contains("dump") && !has_kind[0] && !has_note("dump-stopped")) {
    report.notes.push_back({"nothing-dumped",
                            "--dump matched nothing. It takes whole names of tensors, ops or weights, with * and ?; "
                            "`opscope report --top 0` lists them."});
  }
  const auto selects = [&](const std::string& pattern) {
    const auto is = [&](const std::string& name) { return os::matches_glob(name, pattern); };
    return std::ranges::any_of(catalog.experiments.nodes,
                               [&](const auto& it) { return is(it.name) || is(it.op) || is(it.weight); });
  };
  if (has_kind[0]) note_unmatched(catalog.run, "OPSCOPE_DUMP", report, selects);
  if (catalog.run.experiments.contains("capture-kernels") && !has_kind[1] && !has_note("capture-failed")) {
    report.notes.push_back(
        {"nothing-captured",
         catalog.run.why_incomplete.empty()
             ? "No bundle was saved: no OpenCL kernel matched, or the program left by _exit before the "
               "stretch ended. A run with --by kernel, and without --capture-kernels, lists its kernels."
             : "No bundle was saved, since the program was stopped before the stretch ended. Give that "
               "an end, as in 'NAME+20'."});
  }
  report.tables.push_back(std::move(table));
}

}  // namespace

std::string describe_node(const model::MeasuredNode& node) {
  return fmt::format("{} ({}{}{})", node.name.empty() ? "a tensor without a name" : node.name, node.op,
                     node.weight.empty() ? "" : " with ", node.weight);
}

std::string list_names(const std::vector<std::string>& names) {
  constexpr size_t kMostListed = 6;
  if (names.size() < 2) return names.empty() ? "" : names[0];
  const size_t first = std::min(names.size() - 1, kMostListed);
  return fmt::format("{} and {}", fmt::join(names.begin(), names.begin() + first, ", "),
                     first + 1 == names.size() ? names.back() : fmt::format("{} more", names.size() - first));
}

void note_unmatched(const model::Run& run, const std::string& variable, Report& report,
                    const std::function<bool(const std::string&)>& has_selected) {
  std::set<std::string> unmatched;
  for (const model::Process& process : run.processes) {
    for (const std::string& setting : process.variables) {
      if (!setting.starts_with(variable + "=")) continue;
      for (const std::string& item : base::split_at_commas(setting.substr(variable.size() + 1))) {
        if (!has_selected(item)) unmatched.insert("'" + item + "'");
      }
    }
  }
  if (!unmatched.empty())
    report.notes.push_back(
        {"selector-unmatched", list_names({unmatched.begin(), unmatched.end()}) + " selected nothing."});
}

void add_experiments(const Profile& profile, const ReportOptions& options, Report& report) {
  const model::Catalog& catalog = profile.catalog;
  const std::set<std::string>& asked = catalog.run.experiments;
  if (asked.empty()) return;
  const bool is_default = options.sections.empty() && !options.chose_grouping;
  for (Table& table : report.tables) table.data_only |= is_default;
  const Filter& filter = profile.filter;
  if (!filter.phases.empty() || !filter.contexts.empty() || filter.limits_time())
    report.notes.push_back(
        {"whole-run", "An experiment's tables cover the whole run; only --name and --backend filter them."});
  const size_t first = report.tables.size();
  if (asked.contains("numerics")) add_numerics(profile, report);
  if (asked.contains("q4-routes")) add_routes(profile, report);
  if (asked.contains("replay")) add_attention(catalog.experiments, report);
  if (asked.contains("dump") || asked.contains("capture-kernels")) add_saved_files(catalog, report);
  if (is_default && first < report.tables.size())
    report.main_table = asked.contains("numerics") ? "numerics" : report.tables[first].key;
  report.summary.push_back({"experiments", std::vector<std::string>(asked.begin(), asked.end())});
}

}  // namespace opscope::analyze
