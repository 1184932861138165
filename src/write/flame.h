// Flame graphs, as a picture and as the folded stacks that other tools draw.
#pragma once

#include "analyze/tables/flame.h"

namespace opscope::write {

std::string to_flame_svg(const analyze::FlameNode& root, std::string_view title);

// One line of folded stacks: the frames, joined by `;`, and the microseconds.
std::string folded_line(std::string_view stack, double ns);

}  // namespace opscope::write
