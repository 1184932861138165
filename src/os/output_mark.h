// How opscope knows a file as its own output.
//
// Many of its formats belong to other tools, and have no room for a signature. So each file gets an extended attribute
// that holds its kind, size and digest. A file that has been edited since no longer matches its mark, and is the
// user's.
#pragma once

#include <string>

#include "base/output_kinds.h"

namespace opscope::os {

// After the last write, to a file that is open for reading too. Does nothing on a file system that has no such
// attributes.
void mark_as_output(int file, const base::OutputKind& kind);

// By its first bytes or, for formats that have no signature, by its ending.
bool is_model_file(const std::string& path);

bool is_output_of_kind(const std::string& path, const base::OutputKind& kind);

}  // namespace opscope::os
