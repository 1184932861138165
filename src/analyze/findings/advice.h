// Advice that several rules give.
#pragma once

#include "analyze/findings/rule.h"

namespace opscope::analyze {

// `several sequences at once (-np 4)`, unless the program does that already, or cannot.
std::optional<std::string> advice_to_batch(const Evidence& evidence);

// For a decode that is limited by reading the weights.
std::string advice_on_reading_weights(const Evidence& evidence);

// For a phase in which attention, as this op, takes much of the time.
std::string advice_on_attention(const Evidence& evidence, const OpTotal& attention);

// For a phase in which the host spends much time on this between graphs.
std::string advice_on_host_work(const Evidence& evidence, Activity activity);
// `sampling`, or `building graphs and their inputs`.
const char* name_of_host_work(Activity activity);
// A sentence, with a space before it, that names the functions in which that work is done. Empty without samples.
std::string functions_between_graphs(const Evidence& evidence);
// Of the three kinds of work between graphs.
Activity largest_host_work(const Stage& stage);

}  // namespace opscope::analyze
