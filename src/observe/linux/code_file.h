// A program or a library, as far as it tells how to unwind through its code and what to call it.
#pragma once

#include <memory>
#include <string>

#include "observe/linux/unwind_rule.h"

namespace opscope::observe {

// Places in it are offsets into the file. One that cannot be read knows nothing of any place.
class CodeFile {
 public:
  explicit CodeFile(const std::string& path);
  ~CodeFile();
  CodeFile(const CodeFile&) = delete;
  CodeFile& operator=(const CodeFile&) = delete;

  UnwindRule rule_at(uint64_t place) const;
  // Empty if no symbol covers the place, as for a static function in a stripped library.
  std::string function_at(uint64_t place) const;
  // `quants.c:712`, or empty without debug information. The first call may take a second.
  std::string source_at(uint64_t place) const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace opscope::observe
