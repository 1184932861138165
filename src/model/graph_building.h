// The task that stands just before a graph which was built outside any call.
#pragma once

#include <string_view>

namespace opscope::model::task {
constexpr std::string_view kGraphBuilding = "graph building";
}  // namespace opscope::model::task
