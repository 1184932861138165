// Removes prompts and credentials from a command and its environment before they are stored.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::capture {

constexpr std::string_view kRedacted = "<redacted>";

std::vector<std::string> redact_command(const std::vector<std::string>& command);

// `NAME=value` as it may be stored, or nothing if the variable has no bearing on a tensor runtime.
std::optional<std::string> redact_variable(std::string_view assignment);

}  // namespace opscope::capture
