#include "record/experiments.h"

namespace opscope::record {

const Experiments* chosen_experiments() { return nullptr; }

}  // namespace opscope::record
