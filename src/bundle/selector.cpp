#include "bundle/selector.h"

#include <algorithm>

#include "bundle/errors.h"
#include "bundle/values.h"
#include "os/files.h"

namespace opscope::bundle {

Selector::Selector(const std::string& text) : first_(text) {
  bool is_sound = true;
  const auto cut_number = [&](char sign, uint64_t& number) {
    const size_t at = first_.find(sign);
    if (at == std::string::npos) return;
    number = parse_whole(first_.substr(at + 1)).value_or(0);
    is_sound = is_sound && number > 0;
    first_.resize(at);
  };
  const auto is_pattern = [](const std::string& name) {
    return !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
      return std::isalnum(c) || c == '_' || c == '*' || c == '?';
    });
  };
  if (const size_t dots = text.find(".."); dots != std::string::npos) {
    last_ = text.substr(dots + 2);
    first_.resize(dots);
    is_sound = is_pattern(last_);
  } else {
    cut_number('+', count_);
  }
  cut_number('@', start_at_);
  if (!is_sound || !is_pattern(first_))
    fail("'", text, "' selects no kernels; write NAME, FIRST..LAST or FIRST+COUNT, as in 'attn_*', 'pack@2..store'");
  if (count_ > kMaxSteps) fail("a bundle holds at most ", kMaxSteps, " steps");
}

bool Selector::takes(const std::string& kernel) {
  const auto is = [&](const std::string& pattern) { return os::matches_glob(kernel, pattern); };
  if (ended_ || (taken_ == 0 && !(is(first_) && ++matches_ == start_at_))) return false;
  if (!awaits_end() && !is(first_)) {
    ended_ = true;
    return false;
  }
  ended_ = ++taken_ == count_ || (taken_ > 1 && !last_.empty() && is(last_));
  return true;
}

}  // namespace opscope::bundle
