// Checks as JUnit XML, which CI systems show as tests.
#pragma once

#include "table/table.h"

namespace opscope::write {

// A row's `result` is pass, fail or noisy. A noisy one is an error, so that it is neither a failure nor green.
std::string to_junit(const table::Table& checks, const std::string& suite);

}  // namespace opscope::write
