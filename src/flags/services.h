// Files that start a program without being a script: systemd units, Dockerfiles, Compose files and llama-swap's YAML.
#pragma once

#include <optional>

#include "flags/shell_syntax.h"

namespace opscope::flags {

struct Service {
  std::vector<ShellWord> assignments;  // each `NAME=value`
  ShellCommand command;                // empty if the file leaves it to an image that is not known
  bool is_in_container = false;
};

// Nothing if the text is none of those. Throws if it is one, and is broken.
std::optional<std::vector<Service>> services_in(std::string_view text, const std::string& file);

}  // namespace opscope::flags
