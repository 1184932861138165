// The code that a process has loaded, by which its samples are unwound and named.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "launch/process_map.h"
#include "observe/linux/code_file.h"

namespace opscope::observe {

// What a frame is called. Equal texts have the same address, for as long as their AddressSpace lives.
struct FrameName {
  const std::string* function = nullptr;
  const std::string* module = nullptr;
  const std::string* source = nullptr;

  auto operator<=>(const FrameName&) const = default;
};

class AddressSpace {
 public:
  AddressSpace(pid_t pid, bool wants_sources) : pid_(pid), wants_sources_(wants_sources) {}

  // From the innermost frame outwards. It is valid until the next call.
  const std::vector<FrameName>& stack_of(const RawSample& sample);
  // The process has loaded code, perhaps where other code was before.
  void note_new_code() { is_stale_ = true; }

 private:
  struct Site {
    UnwindRule rule = {};
    FrameName name = {};
    const CodeFile* file = nullptr;  // null if no code is known to be there
    uint64_t place = 0;
  };

  const std::string* intern(std::string_view text) { return &*texts_.emplace(text).first; }
  const launch::Mapping* find_mapping(uint64_t address);
  void read_mappings();
  const CodeFile& file_of(const launch::Mapping& mapping);
  Site& site_at(uint64_t address);
  const std::string* source_of(Site& site);

  pid_t pid_;
  bool wants_sources_;
  bool is_stale_ = true;
  int64_t began_ns_ = 0;
  int64_t read_mappings_at_ns_ = 0;
  int64_t spent_on_sources_ns_ = 0;
  std::vector<launch::Mapping> mappings_;
  std::map<std::string, CodeFile> files_;
  std::unordered_map<uint64_t, Site> sites_;
  std::set<std::string, std::less<>> texts_;
  const std::string* nothing_ = intern("");
  Site nowhere_{{}, {nothing_, nothing_, nothing_}};
  std::vector<FrameName> stack_;
};

}  // namespace opscope::observe
