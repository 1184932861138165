#include "flags/settings_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "flags/files.h"

namespace opscope::flags {
namespace {

using privacy::ValueKind;

// Each shipped flag that takes any text has been checked to be a setting. One of the user's may be their API key.
ValueKind value_kind_of(const Flag& flag) {
  switch (flag.type) {
    case Type::kBool: return flag.is_bare_switch() ? ValueKind::kNone : ValueKind::kOnOrOff;
    case Type::kInteger:
    case Type::kNumber: return ValueKind::kNumber;
    case Type::kPath: return flag.names_model ? ValueKind::kModel : ValueKind::kWord;
    default:
      return flag.values.empty() && flag.source < shipped_registries().size() ? ValueKind::kText : ValueKind::kWord;
  }
}

std::string table_line(ValueKind kind, const Words& names, const Words& words = {}) {
  if (names.empty()) return "";
  return fmt::format("{} | {}{}{}\n", privacy::kValueKindNames[static_cast<size_t>(kind)], fmt::join(names, " "),
                     words.empty() ? "" : " | ", fmt::join(words, " "));
}

std::string table_line(const Flag& flag) {
  Words names = flag.spellings;
  names.insert(names.end(), flag.old_names.begin(), flag.old_names.end());
  Words words = flag.values;
  for (const auto& [old, current] : flag.old_values) words.push_back(old);
  return table_line(value_kind_of(flag), names, words);
}

std::string settings_table(const Registry& registry, size_t first_source) {
  std::string table;
  for (size_t index = first_source; index < registry.sources().size(); ++index) {
    const Source& source = registry.sources()[index];
    table += source.programs.empty() ? "programs\n" : fmt::format("programs | {}\n", fmt::join(source.programs, " "));
    table += table_line(ValueKind::kSubcommand, source.subcommands);
    table += table_line(ValueKind::kPrivate, source.private_options);
    for (const Flag& flag : registry.flags()) {
      if (flag.source == index && flag.kind != Kind::kBuild) table += table_line(flag);
    }
  }
  return table;
}

}  // namespace

std::string shipped_settings_table() { return settings_table(Registry::shipped(), 0); }

std::string added_settings_table(const Registry& registry) {
  return settings_table(registry, shipped_registries().size());
}

}  // namespace opscope::flags
