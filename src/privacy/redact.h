// The one rule for what opscope may store or show of a command and its environment.
//
// No list of secret words can be complete, so the rule lists what is harmless: the names of options, values that the
// flag registry knows to be settings, numbers of up to three digits, and the paths of programs, libraries and models,
// with the home folder as `~`. Every other word is replaced. So `llama-server -c 8192 --api-key abc -m /home/me/a.gguf`
// becomes `llama-server -c 8192 --api-key <redacted> -m ~/a.gguf`.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "privacy/settings.h"

namespace opscope::privacy {

constexpr std::string_view kRedacted = "<redacted>";

class Redactor {
 public:
  // `more_settings` is a table of what the user's own registries add. `home` is by default this user's.
  explicit Redactor(std::string_view more_settings = {}, std::optional<std::string> home = {});

  // Has as many words as the command. `is_executable` tells the program behind a wrapper such as `taskset`, and is
  // left out where the command's files are not at hand.
  std::vector<std::string> command(const std::vector<std::string>& words,
                                   bool (*is_executable)(const std::string& path) = nullptr) const;
  // Of `NAME=value`.
  std::string variable(std::string_view assignment) const;
  // `name` is a variable, or one of the program's options.
  std::string value(std::string_view program, std::string_view name, std::string_view value) const;
  std::string with_home_as_tilde(std::string_view path) const;
  const Settings& settings() const { return settings_; }

 private:
  class CommandReader;
  std::string value_of(const Setting* setting, std::string_view value) const;

  std::shared_ptr<const std::string> more_settings_;
  Settings settings_;
  std::string home_;
};

// Whether `NAME=value` bears on a tensor runtime. Of other variables, not even the name is stored.
bool is_runtime_variable(std::string_view assignment);

}  // namespace opscope::privacy
