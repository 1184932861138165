#include "flags/disclosure.h"

#include <algorithm>

#include "flags/settings_table.h"
#include "os/files.h"
#include "os/process.h"

namespace opscope::flags {

Disclosure::Disclosure(const Registry& registry) : redactor_(added_settings_table(registry)) {}

Words Disclosure::command(const Words& words) const {
  Words shown = redactor_.command(words, os::is_executable_file);
  for (size_t i = 0; i < words.size(); ++i) {
    if (allowed_.contains(words[i]) || allowed_.contains(words[i].substr(words[i].find('=') + 1))) shown[i] = words[i];
  }
  return shown;
}

Words Disclosure::arguments(const std::string& program, const Words& words) const {
  Words whole = {program};
  whole.insert(whole.end(), words.begin(), words.end());
  whole = command(whole);
  return {whole.begin() + 1, whole.end()};
}

std::string Disclosure::value(const std::string& program, const std::string& name, const std::string& value) const {
  return allowed_.contains(value) ? value : redactor_.value(program, name, value);
}

Launch Disclosure::launch(Launch launch) const {
  launch.command = command(launch.command);
  for (auto& [name, text] : launch.variables) text = value("", name, text);
  return launch;
}

Words Disclosure::hidden_values(const Launch& launch) const {
  // Shorter ones would be found inside other words.
  constexpr size_t kShortestArgument = 4;
  constexpr size_t kShortestVariable = 8;
  Words hidden;
  const Words shown = command(launch.command);
  for (size_t i = 0; i < shown.size(); ++i) {
    if (!shown[i].ends_with(privacy::kRedacted)) continue;
    // Only one line is ever quoted.
    for (const std::string& line : split(launch.command[i].substr(shown[i].size() - privacy::kRedacted.size()), '\n')) {
      if (line.size() >= kShortestArgument) hidden.push_back(line);
    }
  }
  for (const auto& [name, text] : launch.applied_to(os::environment())) {
    if (text.size() >= kShortestVariable && value("", name, text) == privacy::kRedacted) hidden.push_back(text);
  }
  std::ranges::sort(hidden, std::greater(), &std::string::size);
  return hidden;
}

}  // namespace opscope::flags
