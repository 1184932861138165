// Lines of a program's output, as a report may quote them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opscope::privacy {

// A log line is prose, which must stay readable, but a shell's message about a crash repeats the whole command. So the
// rule for commands is applied to the options and variables in the line. URLs, folders, quoted phrases and words that
// look like keys are replaced too, and so is each of `hidden_values` wherever it stands. The result is cut to
// `max_bytes`.
std::string quotable(std::string_view line, size_t max_bytes, const std::vector<std::string>& hidden_values = {});

// Replaces each of the values wherever it stands.
void hide(std::string& text, const std::vector<std::string>& values);

}  // namespace opscope::privacy
