// What is worth trying for a program on a machine.
#pragma once

#include "flags/gate_spec.h"
#include "tune/run/llama_bench.h"

namespace opscope::tune {

// In the form that `--try` takes. `bench` is null unless the program is measured through it.
// Throws if it knows nothing about the program.
flags::Words propose(const flags::Launch& launch, const std::string& objective, const flags::Load& load, Target& target,
                     const LlamaBench* bench, const flags::Registry& registry);

}  // namespace opscope::tune
