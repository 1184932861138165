// Rewrites old names and values in a script, and nothing else.
#pragma once

#include "flags/registry.h"

namespace opscope::flags {

struct Migration {
  std::string bytes;
  size_t changes = 0;
  Words warnings;  // about what was left as it is
};

// `bytes` may be UTF-16 or any encoding that extends ASCII.
Migration migrate(const std::string& bytes, const std::string& file, const Registry& registry);

// Of two texts that have the same number of lines.
std::string unified_diff(std::string_view before, std::string_view after, const std::string& file);

}  // namespace opscope::flags
