// The folder of --keep, which holds the files of one gate, search or diff.
#pragma once

#include <string>

namespace opscope::tune {

// Creates it if need be. Throws if it holds an earlier command's runs, or cannot be written.
void open_kept_folder(const std::string& folder);

}  // namespace opscope::tune
