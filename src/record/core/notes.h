// Things that could not be done, which the report tells the user of.
#pragma once

#include "record/core/lane.h"

namespace opscope::record {

// Each id is kept once, with its first text.
void note(std::string_view id, std::string_view text);

// For the writer: every segment has all notes so far, since earlier ones may be dropped.
bool has_notes();
void write_notes(Lane& lane);

}  // namespace opscope::record
