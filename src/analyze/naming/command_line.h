// Looks things up in a recorded command.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::analyze {

class CommandLine {
 public:
  using Spellings = std::initializer_list<std::string_view>;

  explicit CommandLine(const std::vector<std::string>& arguments) : arguments_(arguments) {}

  // Without its directory.
  std::string program() const;
  bool has(Spellings option) const;
  // Every number that the option is given, in lists such as `0,512` and ranges such as `0-4096+1024` or `1-64*2`.
  std::vector<int64_t> numbers(Spellings option) const;
  // What follows the option where it is last given.
  std::optional<std::string> value(Spellings option) const;
  // As a shell would take it, with the program's and models' directories left out.
  std::string abridged() const;

 private:
  const std::vector<std::string>& arguments_;
};

}  // namespace opscope::analyze
