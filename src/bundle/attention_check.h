// Holds a manifest's attention to the data that were captured.
#pragma once

#include "bundle/bundle.h"

namespace opscope::bundle {

// The relative error of the captured output, over some rows that are computed here from the captured inputs.
double captured_attention_error(Bundle bundle);

}  // namespace opscope::bundle
