#include "observe/observer.h"

namespace opscope::observe {

std::string obstacle_to_stacks() { return "Call stacks are sampled only on Linux."; }

// Dense stacks were asked for by name, so they stay in the request, which the launcher then refuses.
launch::Observer make_observer(const Settings& settings) {
  return {{}, {}, settings.stacks == launch::Stacks::kDense ? settings.stacks : launch::Stacks::kOff};
}

}  // namespace opscope::observe
