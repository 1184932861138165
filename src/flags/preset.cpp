#include "flags/preset.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "flags/disclosure.h"
#include "flags/files.h"
#include "flags/toml.h"
#include "os/conventions.h"

namespace opscope::flags {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFilesInherited = 100;

struct PresetFile {
  std::string path;
  std::optional<std::string_view> shipped_text;
};

std::optional<PresetFile> locate(const std::string& name, const fs::path& folder) {
  std::error_code missing;
  if (name.ends_with(".toml") || base::file_name_of(name) != name) {
    if (fs::exists(folder / name, missing)) return PresetFile{(folder / name).string(), {}};
  }
  if (fs::is_regular_file(folder / (name + ".toml"), missing))
    return PresetFile{(folder / (name + ".toml")).string(), {}};
  for (const fs::path& path : user_files("OPSCOPE_PRESETS", "presets")) {
    if (lower_case(path.stem().string()) == lower_case(name)) return PresetFile{path.string(), {}};
  }
  for (const ShippedFile& file : shipped_presets()) {
    if (file.name == lower_case(name)) return PresetFile{std::string(file.name), file.text};
  }
  if (fs::is_regular_file(folder / name, missing)) return PresetFile{(folder / name).string(), {}};
  return std::nullopt;
}

std::string not_found(const std::string& name) {
  return fmt::format("there is no preset '{}'; name a TOML file that exists, or one of the installed presets: {}", name,
                     fmt::join(preset_names(), ", "));
}

// Each switch with the values that follow it.
std::vector<Words> group_by_switch(const Words& arguments, const std::string& program, const Registry& registry) {
  std::vector<Words> groups;
  for (const std::string& word : arguments) {
    const Flag* open = groups.empty() ? nullptr : registry.switch_of(program, groups.back()[0]);
    if (groups.empty() || is_switch(word) || (open && open->is_bare_switch())) groups.emplace_back();
    groups.back().push_back(word);
  }
  return groups;
}

// Those of `arguments` whose switch `command` does not use.
Words not_overridden(const Words& arguments, const Words& command, const Registry& registry, Words* overridden) {
  Words kept;
  for (const Words& group : group_by_switch(arguments, program_of(command, registry), registry)) {
    const std::string name = group[0].substr(0, group[0].find('='));
    const std::optional<std::string> value = is_switch(name) ? switch_value(command, name, registry) : std::nullopt;
    if (!value) kept.insert(kept.end(), group.begin(), group.end());
    if (value && overridden && value != switch_value({"", group.front(), group.back()}, name, registry))
      overridden->push_back(shell_words(Disclosure(registry).arguments(program_of(command, registry), group)));
  }
  return kept;
}

class Loader {
 public:
  Loader(Preset& preset, const Registry& registry) : preset_(preset), registry_(registry) {}

  // Parents first, each file changing what stands so far.
  void apply(const PresetFile& file) {
    const TomlValue document =
        parse_toml(file.shipped_text ? std::string(*file.shipped_text) : text_of(file.path), file.path);
    document.allow_only({"description", "private_file", "inherits", "built_with", "command", "arguments", "unset",
                         "variables", "gate"});
    const fs::path folder = file.shipped_text ? fs::path("/dev/null") : fs::path(file.path).parent_path();
    chain_.push_back(file);
    if (const TomlValue* parents = document.find("inherits")) inherit(*parents, folder);
    chain_.pop_back();

    if (!file.shipped_text) preset_.files.push_back(file.path);
    private_path_ = document.find("private_file") ? (folder / document.text_at("private_file")).string() : "";
    preset_.description = document.text_at("description");
    for (const std::string& option : document.list_at("built_with")) {
      if (std::ranges::count(preset_.built_with, option) == 0) preset_.built_with.push_back(option);
    }
    if (const TomlValue* command = document.find("command")) preset_.launch.command = words_of(*command);
    if (const TomlValue* arguments = document.find("arguments")) add_arguments(words_of(*arguments));
    if (const TomlValue* variables = document.find("variables")) {
      for (const TomlValue& variable : variables->entries()) set_variable(variable);
    }
    for (const std::string& name : document.list_at("unset")) {
      const TomlValue& unset = *document.find("unset");
      if (!is_variable_name(name)) unset.fail("'" + name + "' is not a variable's name");
      if (document.find("variables") && document.find("variables")->find(name))
        unset.fail(name + " is both set and unset");
      set_over_parents(name, std::nullopt, unset);
    }
    own_variables_.clear();
    if (const TomlValue* gate = document.find("gate")) set_gate(*gate, folder);
  }

 private:
  void inherit(const TomlValue& parents, const fs::path& folder) {
    for (const std::string& name : parents.list()) {
      const std::optional<PresetFile> parent = locate(name, folder);
      if (!parent) parents.fail(not_found(name));
      const auto is_parent = [&](const PresetFile& file) {
        std::error_code missing;
        return file.path == parent->path || fs::equivalent(file.path, parent->path, missing);
      };
      std::string cycle;
      for (auto file = std::ranges::find_if(chain_, is_parent); file != chain_.end(); ++file)
        cycle += file->path + " → ";
      if (!cycle.empty()) parents.fail("inheritance cycle: " + cycle + parent->path);
      if (++files_ > kMaxFilesInherited) parents.fail(fmt::format("a preset may inherit {} files", kMaxFilesInherited));
      apply(*parent);
    }
  }

  Words words_of(const TomlValue& list) {
    if (list.kind != TomlValue::Kind::kArray) list.fail(list.key + R"( takes a list of words, as in ["-t", "4"])");
    Words words;
    for (const TomlValue& word : list.children) {
      if (is_switch(words.emplace_back(word_of(word)))) preset_.places[words.back()] = word.place;
    }
    return words;
  }

  // A string stands for itself. A table says where its word comes from: see preset_writer.h.
  std::string word_of(const TomlValue& value) {
    if (value.kind != TomlValue::Kind::kTable) return value.text();
    value.allow_only({"private", "home"});
    if (value.children.size() != 1)
      value.fail(R"(write a word as a string, { private = "NAME" } or { home = "PATH" })");
    if (value.find("private")) return private_value(value);
    const char* home = std::getenv(os::kHomeVariable);
    if (!home) value.fail(fmt::format("this path is in the home folder, and {} is not set", os::kHomeVariable));
    return (fs::path(home) / value.text_at("home")).make_preferred().string();
  }

  std::string private_value(const TomlValue& word) {
    const std::string name = word.text_at("private");
    if (private_path_.empty()) word.fail("name the file that holds " + name + " with the key private_file");
    std::error_code missing;
    if (fs::exists(private_path_, missing)) {
      preset_.files.push_back(private_path_);
      const TomlValue values = parse_toml(text_of(private_path_), private_path_);
      if (const TomlValue* value = values.find(name)) return value->text();
    }
    preset_.why_incomplete += fmt::format(R"({}{}: this private value is missing; put a line {} = "..." in {})",
                                          preset_.why_incomplete.empty() ? "" : "\n", word.place, name, private_path_);
    return std::string(kMissingValue);
  }

  void add_arguments(const Words& own) {
    Words command = {program_of(preset_.launch.command, registry_)};
    command.insert(command.end(), own.begin(), own.end());
    preset_.arguments = not_overridden(preset_.arguments, command, registry_, nullptr);
    preset_.arguments.insert(preset_.arguments.end(), own.begin(), own.end());
  }

  void set_variable(const TomlValue& variable) {
    if (!is_variable_name(variable.key)) variable.fail("'" + variable.key + "' is not a variable's name");
    if (variable.kind == TomlValue::Kind::kBoolean)
      variable.fail("programs differ on true and false; give " + variable.key +
                    " the value 1 or 0, or list it in `unset`");
    set_over_parents(variable.key, word_of(variable), variable);
  }

  // A parent's value under a flag's other name is replaced too.
  void set_over_parents(const std::string& name, const std::optional<std::string>& value, const TomlValue& where) {
    own_variables_.insert(name);
    if (const Flag* flag = registry_.variable(name) ? registry_.variable(name) : registry_.renamed_from(name)) {
      Words others = flag->old_names;
      if (value) others.push_back(flag->name);
      for (const std::string& other : others) {
        if (!own_variables_.contains(other)) preset_.launch.variables.erase(other);
      }
    }
    preset_.launch.set_variable(name, value);
    preset_.places[name] = where.place;
  }

  void set_load(const TomlValue& entry, const fs::path& folder) {
    const std::string value = word_of(entry);
    try {
      preset_.gate.load.set(entry.key,
                            entry.key == "requests" && value != kMissingValue ? (folder / value).string() : value);
    } catch (const std::runtime_error& error) {
      entry.fail(entry.key + " " + error.what());
    }
  }

  void set_gate(const TomlValue& table, const fs::path& folder) {
    Words keys = {"max", "min", "output", "reference", "needs_gpu", "allow_fallback", "allow_non_finite", "bench"};
    keys.insert(keys.end(), kLoadKeys.begin(), kLoadKeys.end());
    table.allow_only(keys);
    GateSpec& gate = preset_.gate;
    for (const TomlValue& entry : table.entries()) {
      if (entry.key == "output") gate.output = word_of(entry);
      if (entry.key == "needs_gpu") gate.needs_gpu = entry.boolean();
      if (entry.key == "reference") gate.reference = (folder / entry.text()).string();
      if (entry.key == "allow_fallback") gate.allow_fallback = entry.boolean();
      if (entry.key == "allow_non_finite") gate.allow_non_finite = entry.boolean();
      if (entry.key == "bench") gate.bench = words_of(entry);
      if (std::ranges::count(kLoadKeys, entry.key) > 0) set_load(entry, folder);
      if (entry.key != "max" && entry.key != "min") continue;
      for (const TomlValue& limit : entry.entries()) set_limit(limit, limit.key, entry.key == "max");
    }
  }

  // To TOML, a name with a dot, as in `max.first_token.p50`, is a table.
  void set_limit(const TomlValue& limit, const std::string& metric, bool is_maximum) {
    if (limit.kind == TomlValue::Kind::kTable && !limit.children.empty()) {
      for (const TomlValue& part : limit.children) set_limit(part, metric + "." + part.key, is_maximum);
      return;
    }
    const std::string& amount = limit.text();
    try {
      preset_.gate.set(Limit::parse(metric, amount, is_maximum));
    } catch (const std::runtime_error& error) {
      limit.fail(error.what());
    }
  }

  Preset& preset_;
  const Registry& registry_;
  std::vector<PresetFile> chain_;
  std::set<std::string> own_variables_;
  std::string private_path_;  // of the file that is being applied
  size_t files_ = 0;
};

}  // namespace

Launch Preset::launch_with(const Words& command, const Registry& registry, Words* overridden) const {
  const Launch given = Launch::of(command.empty() ? launch.command : command);
  Launch result = launch;
  result.command = given.command;
  for (const std::string& variable : given.unset) result.set_variable(variable, std::nullopt);
  for (const auto& [variable, value] : given.variables) result.set_variable(variable, value);
  // Its arguments win over its own command, and take the place of what they replace.
  for (const Words& group : command.empty() ? group_by_switch(arguments, "", registry) : std::vector<Words>()) {
    const std::string spelling = group[0].substr(0, group[0].find('='));
    if (!is_switch(spelling) || group == Words{spelling} || !switch_value(result.command, spelling, registry)) continue;
    replace_switch(result.command, spelling, std::ranges::count(arguments, group[0]) == 1 ? group : Words(), registry);
  }
  const Words added = not_overridden(arguments, result.command, registry, overridden);
  if (!result.command.empty()) result.command.insert(result.command.end(), added.begin(), added.end());
  return result;
}

Preset load_preset(const std::string& name, const Registry& registry) {
  const std::optional<PresetFile> file = locate(name, "");
  if (!file) throw base::usage_error(not_found(name));
  Preset preset;
  preset.name = fs::path(file->path).stem().string();
  Loader(preset, registry).apply(*file);
  return preset;
}

bool names_a_preset(const std::string& name) {
  std::error_code missing;
  return name.ends_with(".toml") || (!fs::is_regular_file(name, missing) && locate(name, ""));
}

Words preset_names() {
  Words names;
  for (const fs::path& path : user_files("OPSCOPE_PRESETS", "presets")) names.push_back(path.stem().string());
  for (const ShippedFile& file : shipped_presets()) names.emplace_back(file.name);
  return names;
}

}  // namespace opscope::flags
