// The speed that one user saw.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

// For prefill, that is from a request's first batch to its first token. For decode, it is from there to its last, with
// any stalls. A context that served no requests, as in llama-bench, has the phase's time per token. Nothing if not
// known.
std::optional<double> ns_per_token_of_request(const Profile& profile, model::ContextId context, const Phase& phase);

}  // namespace opscope::analyze
