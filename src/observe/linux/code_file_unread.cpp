// For a build without elfutils. Stacks then follow frame pointers, and name only modules.
#include "observe/linux/code_file.h"

namespace opscope::observe {

struct CodeFile::Contents {};

CodeFile::CodeFile(const std::string& /*path*/) {}
CodeFile::~CodeFile() = default;

// NOLINTBEGIN(readability-convert-member-functions-to-static)
UnwindRule CodeFile::rule_at(uint64_t /*place*/) const { return {}; }
std::string CodeFile::function_at(uint64_t /*place*/) const { return ""; }
std::string CodeFile::source_at(uint64_t /*place*/) const { return ""; }
// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace opscope::observe
