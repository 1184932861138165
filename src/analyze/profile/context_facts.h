// How each context was set up, as far as its graphs show.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

struct ContextFacts {
  model::ContextId context;
  std::string test;         // as llama-bench names it, such as `tg128 @ d4096`; empty for other programs
  double parameters = 0;    // in the weights that its graphs use
  std::string model_title;  // such as `llama 135M Q8_0`
  std::string kv_type;
  std::string backends;
  uint32_t threads = 0;
  bool flash_attention = false;
};

// Of the contexts that the profile covers, in order of their numbers.
std::vector<ContextFacts> describe_contexts(const Profile& profile);

// As llama.cpp describes the model. Where it was not asked, the name of the file on the command line.
std::string model_name(const model::Catalog& catalog, const model::Context& context);
// The context that users call by this number, which must be in use.
const model::Context& context_numbered(const Profile& profile, uint32_t number);

// How many of its first steps a device spent loading kernels and capturing graphs, which says nothing of the rest.
size_t cold_steps_of(const Stage& stage);

}  // namespace opscope::analyze
