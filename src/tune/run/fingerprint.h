// Tells whether a launch still runs the same code on the same model.
#pragma once

#include "flags/disclosure.h"
#include "tune/run/target.h"

namespace opscope::tune {

// The size and time of the programs, libraries and models that the launch uses, on the target.
std::string fingerprint_of(const flags::Launch& launch, const flags::Disclosure& disclosure, Target& target);

}  // namespace opscope::tune
