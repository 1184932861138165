// The options that say which part of a file is read, and how.
#pragma once

#include "cli/options/command.h"
#include "library/open.h"

namespace opscope::cli {

class ReadingFlags {
 public:
  // `export` has a --to of its own.
  enum class ToMeans : uint8_t { kUntil, kSomethingElse };

  std::vector<Option> time_options(ToMeans to);
  // Those too.
  std::vector<Option> options(ToMeans to = ToMeans::kUntil);
  Option roof_option();
  Option rpc_server_option();
  // The same files, named after the client's.
  Option rpc_servers_argument();

  // Throws if a value is malformed. What is opened with the result shows its progress on a terminal.
  library::OpenOptions parse() const;

 private:
  std::vector<std::string> phases_;
  std::vector<std::string> contexts_;
  std::string from_;
  std::string until_;
  std::string name_;
  std::string backend_;
  std::string stack_weight_;
  std::vector<std::string> roofs_;
  std::vector<std::string> rpc_servers_;
};

}  // namespace opscope::cli
