// Things that could not be done, which the report tells the user of.
#pragma once

#include <string_view>

#include "drain/region.h"

namespace opscope::record {

// Each id is kept once, with its first text.
void note(std::string_view id, std::string_view text);

// Hands the writer the notes that it does not have yet, such as those that a forked child has inherited.
void publish_notes(drain::ProcessSlot& slot);

}  // namespace opscope::record
