#include "tune/flag_reports.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "flags/disclosure.h"

namespace opscope::tune {
namespace {

using flags::Flag;
using table::Cell;
using table::Column;
using table::Report;
using table::Table;
using table::text_or_unknown;

std::string listed(const flags::Words& words) { return fmt::format("{}", fmt::join(words, ", ")); }

std::string old_values_of(const Flag& flag) {
  flags::Words pairs;
  for (const auto& [old, current] : flag.old_values) pairs.push_back(fmt::format("{} → {}", old, current));
  return listed(pairs);
}

Table flag_table(std::string key, std::string title) {
  const auto column = [](const char* name, const char* header) { return Column{name, header}; };
  return {std::move(key),
          std::move(title),
          {column("name", "flag"), column("registry", "registry"), column("kind", "kind"), column("type", "type"),
           column("purpose", "purpose"), column("default", "default"), column("values", "takes"), column("on", "on"),
           column("spellings", "also spelled"), column("variable", "as a variable"), column("old_names", "old names"),
           column("old_values", "old values"), column("requires", "requires"), column("conflicts", "conflicts with"),
           column("hard_coded", "hard-coded"), column("changes_results", "may change results")},
          {},
          {}};
}

std::vector<Cell> flag_row(const Flag& flag, const flags::Registry& registry) {
  return {flag.name,
          registry.sources()[flag.source].name,
          std::string(flags::kKindNames[static_cast<size_t>(flag.kind)]),
          std::string(flags::kTypeNames[static_cast<size_t>(flag.type)]),
          flag.purpose,
          text_or_unknown(flag.default_value),
          text_or_unknown(flag.on ? "" : flag.allowed_values()),
          text_or_unknown(flag.when_on()),
          text_or_unknown(listed({flag.spellings.begin(), flag.spellings.end() - 1})),
          text_or_unknown(flag.variable),
          text_or_unknown(listed(flag.old_names)),
          text_or_unknown(old_values_of(flag)),
          text_or_unknown(listed(flag.needs)),
          text_or_unknown(listed(flag.conflicts)),
          text_or_unknown(flag.hard_coded),
          flag.changes_results ? "yes" : "no"};
}

void show_only(Table& table, std::initializer_list<std::string_view> keys) {
  for (Column& column : table.columns) {
    if (!base::is_among(column.key, keys)) column.drop_order = Column::kDataOnly;
  }
}

std::string describe_limits(const flags::GateSpec& gate) {
  flags::Words limits;
  for (const flags::Limit& limit : gate.limits)
    limits.push_back(fmt::format("{} {} {}", limit.metric, limit.is_maximum ? "at most" : "at least", limit.amount()));
  return listed(limits);
}

Table presets_table(const flags::Registry& registry) {
  Table table{"presets", "Presets", {{"name", "preset"}, {"gate", "gate"}, {"description", "description"}}, {}, {}};
  for (const std::string& name : flags::preset_names()) {
    const flags::Preset preset = flags::load_preset(name, registry);
    table.rows.push_back({preset.name, describe_limits(preset.gate), preset.description});
  }
  return table;
}

Report explain_preset(const flags::Preset& preset, const flags::Registry& registry) {
  // A shipped preset holds nothing of the user's.
  const flags::Disclosure disclosure(registry);
  flags::Launch launch = preset.files.empty() ? preset.launch : disclosure.launch(preset.launch);
  const flags::Words arguments =
      preset.files.empty() ? preset.arguments
                           : disclosure.arguments(flags::program_of(launch.command, registry), preset.arguments);
  launch.unset_old_names(registry, {});
  Report report;
  report.heading = {"Preset " + preset.name};
  const auto add = [&](std::string_view label, const std::string& text) {
    if (!text.empty()) report.heading.push_back(fmt::format("  {}{}", label, text));
  };
  const flags::Words unset(launch.unset.begin(), launch.unset.end());
  add("", preset.description);
  add("needs a build with: ", listed(preset.built_with));
  add("command: ", flags::shell_words(launch.command));
  add("arguments: ", flags::shell_words(arguments));
  for (const auto& [name, value] : launch.variables)
    add("sets: ", fmt::format("{}={}", name, flags::shell_word(value)));
  add("unsets: ", listed(unset));
  add("gate: ", describe_limits(preset.gate));
  std::map<std::string, std::string> maxima;
  std::map<std::string, std::string> minima;
  for (const flags::Limit& limit : preset.gate.limits)
    (limit.is_maximum ? maxima : minima)[limit.metric] = limit.amount();
  report.summary = {{"preset", Cell(preset.name)},
                    {"built_with", preset.built_with},
                    {"command", launch.command},
                    {"arguments", arguments},
                    {"variables", launch.variables},
                    {"unset", unset},
                    {"max", maxima},
                    {"min", minima}};
  return report;
}

}  // namespace

Report list_report(const flags::Registry& registry, const flags::Words& words) {
  Report report;
  report.tables = {flag_table("flags", "Flags"), presets_table(registry)};
  for (const Flag& flag : registry.flags()) report.tables[0].rows.push_back(flag_row(flag, registry));
  for (Table& table : report.tables) {
    std::erase_if(table.rows, [&](const std::vector<Cell>& row) {
      std::string text;
      for (const Cell& cell : row)
        text += std::holds_alternative<std::string>(cell) ? base::lower_case(std::get<std::string>(cell)) + " " : "";
      return std::ranges::any_of(
          words, [&](const std::string& word) { return text.find(base::lower_case(word)) == std::string::npos; });
    });
  }
  show_only(report.tables[0], {"name", "registry", "purpose"});
  report.heading = {fmt::format("{} flags and {} presets; `opscope flags explain NAME` says more",
                                report.tables[0].rows.size(), report.tables[1].rows.size())};
  report.main_table = "flags";
  return report;
}

Report explain_report(const flags::Registry& registry, const std::string& name) {
  Report report;
  Table table = flag_table("flags", "");
  flags::Words known = flags::preset_names();
  for (const Flag& flag : registry.flags()) {
    flags::Words names = flag.spellings;
    names.insert(names.end(), flag.old_names.begin(), flag.old_names.end());
    known.insert(known.end(), names.begin(), names.end());
    if (std::ranges::count(flag.mistaken_names, name) > 0)
      throw base::usage_error(fmt::format("{} does not exist; did you mean {}?", name, flag.name));
    if (std::ranges::none_of(
            names, [&](const std::string& one) { return one == name || one == "--" + name || one == "-" + name; }))
      continue;
    const std::vector<Cell>& row = table.rows.emplace_back(flag_row(flag, registry));
    if (!report.heading.empty()) report.heading.emplace_back("—");
    report.heading.push_back(fmt::format("{}, of {}", flag.name, registry.sources()[flag.source].title));
    if (std::ranges::count(flag.old_names, name) > 0)
      report.heading.push_back(name + " is its old name. If both are set, the new one wins.");
    for (size_t i = 2; i < row.size(); ++i) {
      const std::string* text = std::get_if<std::string>(&row[i]);
      if (text || table.columns[i].key == "default")
        report.heading.push_back(fmt::format("{}: {}", table.columns[i].header, text ? *text : "unset"));
    }
  }
  if (table.rows.empty() && flags::names_a_preset(name))
    return explain_preset(flags::load_preset(name, registry), registry);
  if (table.rows.empty() && registry.is_other_name(name))
    throw base::usage_error(name + " is read by some builds, but no registry describes it");
  if (table.rows.empty()) {
    const std::string hint = flags::suggestion(name, known);
    throw base::usage_error(
        fmt::format("there is no flag or preset '{}'{}", name, hint.empty() ? "; see `opscope flags list`" : hint));
  }
  table.data_only = true;
  report.tables = {table};
  return report;
}

Report reference_report(const flags::Registry& registry) {
  Report report;
  report.heading = {"Flag reference",
                    "Written by opscope flags doc. A flag without a default is unset, or chosen by the program."};
  for (size_t source = 0; source < registry.sources().size(); ++source) {
    const flags::Source& its = registry.sources()[source];
    Table table = flag_table(its.name, its.title);
    table.columns[1].drop_order = table.columns[3].drop_order = Column::kDataOnly;
    for (const Flag& flag : registry.flags()) {
      if (flag.source == source) table.rows.push_back(flag_row(flag, registry));
    }
    if (!its.about.empty()) table.notes = {its.about};
    if (!table.rows.empty()) report.tables.push_back(std::move(table));
  }
  report.tables.push_back(presets_table(registry));
  return report;
}

Report problems_report(const flags::Problems& problems) {
  Report report;
  report.heading = {"opscope flags check"};
  report.summary = {{"problems", table::whole(problems.size())}};
  Table table{
      "problems", "Problems", {{"id", "kind"}, {"flag", "flag"}, {"place", "place"}, {"text", "problem"}}, {}, {}};
  for (const flags::Problem& problem : problems)
    table.rows.push_back({problem.id, problem.flag, text_or_unknown(problem.place), problem.text});
  report.tables = {table};
  return report;
}

}  // namespace opscope::tune
