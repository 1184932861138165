// Prepares a run for a page or an export, which are made to be passed on.
#pragma once

#include "model/trace.h"
#include "privacy/anonymous.h"

namespace opscope::write {

// Takes out folders, the user's and hosts' names, and the tensors' values that an experiment has measured. Those give
// the text away: one token's smallest and largest value identify it in a public model.
void make_shareable(model::Trace& trace, const privacy::Identity& identity);

}  // namespace opscope::write
