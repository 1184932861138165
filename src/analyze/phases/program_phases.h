// The phases of programs other than llama.cpp, told from their graphs.
#pragma once

#include "analyze/phases/timeline.h"

namespace opscope::analyze {

// Gives a phase to steps that have none yet. Returns, for each step, whether the time after it is no part of its phase.
// `structure_phases` holds the phases that earlier pieces gave to the graphs of an unknown program.
std::vector<bool> assign_program_phases(const model::Trace& trace, Timeline& timeline,
                                        std::map<uint64_t, Phase>& structure_phases);

// Of stable-diffusion.cpp.
constexpr std::string_view kConditioningPhase = "conditioning";
constexpr std::string_view kSamplingPhase = "sampling";
constexpr std::string_view kVaePhase = "vae";

}  // namespace opscope::analyze
