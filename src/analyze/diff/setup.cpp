#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analyze/diff/diff.h"
#include "analyze/naming/command_line.h"
#include "analyze/profile/context_facts.h"
#include "privacy/redact.h"
#include "table/units.h"

namespace opscope::analyze {
namespace {

using Setup = std::map<std::string, std::vector<std::string>>;

void add(Setup& setup, const std::string& name, const std::string& value) {
  if (!value.empty() && std::ranges::count(setup[name], value) == 0) setup[name].push_back(value);
}

bool is_option(const std::string& word) {
  return word.size() > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9');
}

void add_command(Setup& setup, const std::vector<std::string>& command) {
  if (!command.empty()) add(setup, "program", CommandLine(command).program());
  for (size_t i = 1; i < command.size(); ++i) {
    const bool has_value = is_option(command[i]) && i + 1 < command.size() && !is_option(command[i + 1]);
    const std::string& word = command[has_value ? i + 1 : i];
    const std::string value = word.ends_with(".gguf") ? std::string(base::file_name_of(word)) : word;
    add(setup, is_option(command[i]) ? command[i] : "arguments", is_option(word) ? "given" : value);
    i += has_value ? 1 : 0;
  }
}

Setup setup_of(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  Setup setup;
  for (const model::Process& process : catalog.run.processes) {
    add_command(setup, process.command);
    for (const std::string& variable : process.variables) {
      const size_t equals = std::min(variable.find('='), variable.size());
      add(setup, variable.substr(0, equals), "=" + variable.substr(std::min(equals + 1, variable.size())));
    }
  }
  for (const auto& [library, version] : catalog.run.versions) add(setup, library + " version", version);
  for (const auto& [name, build] : catalog.run.builds) add(setup, "build of " + name, build);
  for (const auto& [name, build] : catalog.run.preloads) add(setup, "preload " + name, build);
  if (catalog.run.description) {
    for (const auto& [name, value] : catalog.run.description->settings) add(setup, name, value);
  }
  add(setup, "processor",
      catalog.run.cores == 0 ? catalog.run.cpu : fmt::format("{}, {} cores", catalog.run.cpu, catalog.run.cores));
  add(setup, "instructions unused", catalog.run.unused_instructions);
  for (const model::Device& device : catalog.run.devices) add(setup, "device " + device.backend, device.description);

  for (const ContextFacts& facts : describe_contexts(profile)) {
    add(setup, "model", facts.model_title);
    add(setup, "threads", std::to_string(facts.threads));
    add(setup, "flash attention", facts.flash_attention ? "on" : "off");
    add(setup, "KV type", facts.kv_type);
    add(setup, "backends", facts.backends);
  }
  for (const model::Buffer& buffer : catalog.buffers) {
    if (buffer.usage == model::BufferUsage::kWeights)
      add(setup, "weights in " + catalog.strings[buffer.name], format_bytes(static_cast<double>(buffer.bytes)));
  }
  return setup;
}

}  // namespace

Table setup_differences(const Profile& a, const Profile& b) {
  Setup of_a = setup_of(a);
  Setup of_b = setup_of(b);
  // An older capture has no build ids, which is no difference.
  if (a.catalog.run.builds.empty() || b.catalog.run.builds.empty()) {
    for (Setup* setup : {&of_a, &of_b})
      std::erase_if(
          *setup, [](const auto& it) { return it.first.starts_with("build of ") || it.first.starts_with("preload "); });
  }
  // What a log or another tool's trace does not state is unknown, rather than absent.
  const auto states_all = [](const Profile& it) { return it.catalog.run.covers_all_time; };
  if (!states_all(b)) std::erase_if(of_a, [&](const auto& it) { return states_all(a) && !of_b.contains(it.first); });
  if (!states_all(a)) std::erase_if(of_b, [&](const auto& it) { return states_all(b) && !of_a.contains(it.first); });
  for (const auto& [name, values] : of_b) of_a[name];
  Table table{"differences", "What differs", {{"name", "setting"}, {"a", "A"}, {"b", "B"}}, {}, {}};
  const auto show = [](const std::vector<std::string>& values) {
    return text_or_unknown(fmt::format("{}", fmt::join(values, ", ")));
  };
  std::vector<std::string> not_compared;
  for (const auto& [name, values] : of_a) {
    if (values != of_b[name]) {
      table.rows.push_back({name, show(values), show(of_b[name])});
    } else if (std::ranges::any_of(values,
                                   [](const std::string& value) { return value.ends_with(privacy::kRedacted); }) ||
               name.ends_with(privacy::kRedacted)) {
      not_compared.push_back(name.substr(0, name.find('=')));
    }
  }
  // Two builds differ in a dozen libraries, which must not bury a changed default.
  std::ranges::stable_partition(
      table.rows, [](const Cells& row) { return !std::get<std::string>(row[0]).starts_with("build of "); });
  table.explains_absence = true;
  if (!not_compared.empty()) {
    table.notes.push_back(fmt::format("{}The values of {} are redacted, so they may differ.",
                                      table.rows.empty() ? "Nothing that is stored. " : "",
                                      fmt::join(not_compared, ", ")));
  } else if (!states_all(a) || !states_all(b)) {
    table.notes.emplace_back("Only a capture says how its program was run, so other settings may differ too.");
  } else if (table.rows.empty()) {
    table.notes.emplace_back("Nothing in the commands, variables, versions, builds, preloads, hardware or placement.");
  }
  return table;
}

}  // namespace opscope::analyze
