#include "flags/registry.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "flags/files.h"
#include "flags/toml.h"

namespace opscope::flags {
namespace {

template <class Enum, size_t N>
std::optional<Enum> choice_at(const TomlValue& table, std::string_view key,
                              const std::array<std::string_view, N>& names) {
  const TomlValue* value = table.find(key);
  if (!value) return std::nullopt;
  const auto found = std::ranges::find(names, value->text());
  if (found == names.end()) value->fail(fmt::format("{} is one of {}", key, fmt::join(names, ", ")));
  return static_cast<Enum>(found - names.begin());
}

Flag parse_flag(const TomlValue& entry) {
  entry.allow_only({"kind",
                    "type",
                    "default",
                    "values",
                    "min",
                    "max",
                    "on",
                    "purpose",
                    "spellings",
                    "variable",
                    "old_names",
                    "old_values",
                    "mistaken_names",
                    "requires",
                    "conflicts",
                    "capped_by",
                    "hard_coded",
                    "either_name_counts",
                    "newer_builds_read_0",
                    "changes_results",
                    "names_model"});
  Flag flag;
  flag.name = entry.key;
  flag.kind = choice_at<Kind>(entry, "kind", kKindNames)
                  .value_or(is_switch(flag.name) ? Kind::kCommandLine : Kind::kEnvironment);
  if (flag.kind == Kind::kCommandLine ? !is_switch(flag.name) : !is_variable_name(flag.name))
    entry.fail("'" + flag.name + "' is not a name of its kind: write VARIABLE_NAME or --switch-name");
  flag.on = choice_at<OnRule>(entry, "on", kOnNames);
  flag.type = choice_at<Type>(entry, "type", kTypeNames).value_or(flag.on ? Type::kBool : Type::kString);
  if (flag.type == Type::kBool && flag.kind == Kind::kEnvironment && !flag.on) flag.on = OnRule::kNotZero;
  flag.default_value = entry.text_at("default");
  flag.values = entry.list_at("values");
  if (const TomlValue* least = entry.find("min")) flag.least = least->number();
  if (const TomlValue* most = entry.find("max")) flag.most = most->number();
  flag.purpose = entry.text_at("purpose");
  flag.spellings = entry.list_at("spellings");
  flag.spellings.push_back(flag.name);
  flag.variable = entry.text_at("variable");
  flag.old_names = entry.list_at("old_names");
  if (const TomlValue* old_values = entry.find("old_values")) {
    for (const TomlValue& old : old_values->entries()) flag.old_values[old.key] = old.text();
  }
  flag.mistaken_names = entry.list_at("mistaken_names");
  flag.needs = entry.list_at("requires");
  flag.conflicts = entry.list_at("conflicts");
  flag.capped_by = entry.text_at("capped_by");
  flag.hard_coded = entry.text_at("hard_coded");
  flag.either_name_counts = entry.boolean_at("either_name_counts");
  flag.newer_builds_read_0 = entry.boolean_at("newer_builds_read_0");
  flag.changes_results = entry.boolean_at("changes_results");
  flag.names_model = entry.boolean_at("names_model");

  for (const std::string& old : flag.old_names) {
    if (old == flag.name || !(flag.kind == Kind::kCommandLine ? is_switch(old) : is_variable_name(old)))
      entry.find("old_names")->fail(fmt::format("'{}' cannot be an old name of {}", old, flag.name));
  }
  for (const auto& [old, current] : flag.old_values) {
    if (old.empty() || flag.old_values.contains(current))
      entry.find("old_values")->fail("each old value must lead straight to a current one");
  }
  if (!flag.default_value.empty() && !flag.allows(flag.default_value))
    entry.find("default")->fail(fmt::format("the default of {} must be {}", flag.name, flag.allowed_values()));
  return flag;
}

Flag variable_for(const Flag& option) {
  Flag twin = option;
  twin.name = option.variable;
  twin.kind = Kind::kEnvironment;
  twin.purpose = fmt::format("{}, unless {} is given", option.purpose, option.name);
  twin.spellings = {twin.name};
  twin.variable.clear();
  twin.capped_by.clear();
  twin.old_names.clear();
  if (twin.type == Type::kBool) twin.on = OnRule::kWord;
  return twin;
}

// 0 if the source is not for this program; more for a closer match.
int closeness(const Source& source, std::string_view path) {
  // Windows does not tell cases apart.
  const std::string_view name = base::program_name_of(path);
  const std::string program = name == base::file_name_of(path) ? std::string(name) : lower_case(name);
  int best = source.programs.empty() ? 1 : 0;
  for (const std::string_view pattern : source.programs) {
    if (pattern == program) return 3;
    if (pattern.ends_with('*') && program.starts_with(pattern.substr(0, pattern.size() - 1))) best = 2;
  }
  return best;
}

}  // namespace

Registry Registry::shipped() {
  Registry registry;
  for (const ShippedFile& file : shipped_registries()) registry.add(file.text, std::string(file.name));
  return registry;
}

Registry Registry::load(const Words& paths) {
  Registry registry = shipped();
  for (const std::filesystem::path& path : user_files("OPSCOPE_FLAGS", "flags"))
    registry.add(text_of(path.string()), path.string());
  for (const std::string& path : paths) registry.add(text_of(path), path);
  return registry;
}

void Registry::add(std::string_view toml, const std::string& file) {
  const TomlValue document = parse_toml(toml, file);
  document.allow_only({"registry", "flags"});
  const TomlValue no_entries;
  const TomlValue& head = document.find("registry") ? *document.find("registry") : no_entries;
  head.allow_only({"title", "about", "programs", "prefixes", "subcommands", "private", "other_names", "third_party",
                   "takes_lists"});
  const std::string name = std::filesystem::path(file).stem().string();
  sources_.push_back({name, head.find("title") ? head.text_at("title") : name, head.text_at("about"),
                      head.list_at("programs"), head.list_at("prefixes"), head.list_at("subcommands"),
                      head.list_at("private"), head.boolean_at("third_party"), head.boolean_at("takes_lists")});
  for (const std::string& other : head.list_at("other_names")) other_names_.insert(other);

  for (const TomlValue& entry : (document.find("flags") ? *document.find("flags") : no_entries).entries()) {
    std::vector<Flag> added = {parse_flag(entry)};
    if (!added[0].variable.empty()) added.push_back(variable_for(added[0]));
    for (Flag& flag : added) {
      flag.source = sources_.size() - 1;
      // A name that is both old and current would be rewritten twice by `migrate`.
      const auto is_replaced = [&](const Flag& known) {
        return known.kind != Kind::kCommandLine &&
               (known.name == flag.name || std::ranges::count(flag.old_names, known.name) > 0);
      };
      std::erase_if(flags_, is_replaced);
      for (Flag& known : flags_) std::erase(known.old_names, flag.name);
      flags_.push_back(std::move(flag));
    }
  }
}

const Flag* Registry::variable(std::string_view name) const {
  const auto found = std::ranges::find(flags_, name, &Flag::name);
  return found == flags_.end() || found->kind == Kind::kCommandLine ? nullptr : &*found;
}

const Flag* Registry::renamed_from(std::string_view old_name) const {
  for (const Flag& flag : flags_) {
    if (std::ranges::count(flag.old_names, old_name) > 0) return &flag;
  }
  return nullptr;
}

const Flag* Registry::switch_of(std::string_view program, std::string_view spelling) const {
  const Flag* best = nullptr;
  int best_closeness = 1;
  for (const Flag& flag : flags_) {
    if (flag.kind != Kind::kCommandLine || std::ranges::count(flag.spellings, spelling) == 0) continue;
    const int its_closeness = closeness(sources_[flag.source], program);
    if (its_closeness < best_closeness) continue;
    best = &flag;
    best_closeness = its_closeness;
  }
  return best;
}

Words Registry::spellings_of(std::string_view program, const std::string& spelling) const {
  const Flag* flag = switch_of(program, spelling);
  return flag ? flag->spellings : Words{spelling};
}

bool Registry::applies_to(const Flag& flag, std::string_view program) const {
  return closeness(sources_[flag.source], program) > 0;
}

bool Registry::has_known_prefix(std::string_view name) const {
  return std::ranges::any_of(sources_, [&](const Source& source) {
    return std::ranges::any_of(source.prefixes, [&](const std::string& prefix) { return name.starts_with(prefix); });
  });
}

Words Registry::variable_names() const {
  Words names;
  for (const Flag& flag : flags_) {
    if (flag.kind == Kind::kCommandLine) continue;
    names.push_back(flag.name);
    names.insert(names.end(), flag.old_names.begin(), flag.old_names.end());
  }
  names.insert(names.end(), other_names_.begin(), other_names_.end());
  return names;
}

}  // namespace opscope::flags
