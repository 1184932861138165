#include "privacy/settings.h"

#include <algorithm>

#include "base/text.h"

namespace opscope::privacy {
namespace {

constexpr int kAnyProgram = 1;

// 0 if the entry is not for this program; more for a closer match.
int closeness(std::string_view patterns, std::string_view program) {
  if (patterns.empty()) return kAnyProgram;
  if (is_listed(program, patterns)) return kAnyProgram + 2;
  const auto is_beginning = [&](std::string_view pattern) {
    return pattern.ends_with('*') && program.starts_with(pattern.substr(0, pattern.size() - 1));
  };
  return base::any_part(patterns, " ", is_beginning) ? kAnyProgram + 1 : 0;
}

std::string_view take_field(std::string_view& line) {
  constexpr std::string_view kSeparator = " | ";
  const std::string_view field = line.substr(0, line.find(kSeparator));
  line.remove_prefix(std::min(line.size(), field.size() + kSeparator.size()));
  return field;
}

}  // namespace

std::string_view shipped_settings_table() {
  return
#include "privacy/shipped_settings.inc"
      ;
}

Settings::Settings(std::string_view more) {
  add("word | OPSCOPE_GPU | sampled every exact off\ntext | OPSCOPE_DUMP");
  add(shipped_settings_table());
  add(more);
}

void Settings::add(std::string_view table) {
  std::string_view programs;
  base::any_part(table, "\n", [&](std::string_view line) {
    const std::string_view kind = take_field(line);
    const std::string_view names = take_field(line);
    if (kind == "programs") programs = names;
    if (const auto* known = std::ranges::find(kValueKindNames, kind); known != kValueKindNames.end())
      entries_.push_back({static_cast<ValueKind>(known - kValueKindNames.begin()), names, line, programs});
    return false;
  });
}

const Setting* Settings::find(std::string_view program, std::string_view name) const {
  const Setting* best = nullptr;
  int best_closeness = kAnyProgram;
  for (const Setting& entry : entries_) {
    if (entry.names.find(name) == std::string_view::npos || !is_listed(name, entry.names)) continue;
    // Renamed builds and forks take the same --api-key, while a short option may mean anything.
    const bool suits_all = entry.kind == ValueKind::kPrivate ? name.starts_with("--") : !name.starts_with('-');
    const int floor = suits_all && entry.kind != ValueKind::kSubcommand ? kAnyProgram : 0;
    const int its_closeness = std::max(closeness(entry.programs, program), floor);
    if (its_closeness < best_closeness) continue;
    best = &entry;
    best_closeness = its_closeness;
  }
  return best;
}

bool Settings::is_known_program(std::string_view program) const {
  return std::ranges::any_of(entries_,
                             [&](const Setting& entry) { return closeness(entry.programs, program) > kAnyProgram; });
}

}  // namespace opscope::privacy
