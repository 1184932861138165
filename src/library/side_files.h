// The picture and the data that some tables of a report have beside them.
#pragma once

#include "base/output_kinds.h"
#include "library/results.h"

namespace opscope::library {

struct SideFile {
  std::string suffix;  // after the name of the run's file
  base::OutputKind kind;
  std::string text;
};

struct SideFiles {
  SideFile image;
  SideFile data;
};

// Nothing if the table with this key has none.
std::optional<SideFiles> side_files_of(const Reported& reported, std::string_view table_key);

}  // namespace opscope::library
