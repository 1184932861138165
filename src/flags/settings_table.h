// Tells the rule for what may be stored which values a registry knows to be settings.
#pragma once

#include "flags/registry.h"
#include "privacy/settings.h"

namespace opscope::flags {

// As privacy::Settings reads it. The shipped registries' table is kept in src/privacy, where the recorder can use it.
std::string shipped_settings_table();
// Of what the user's own registries add to the shipped ones.
std::string added_settings_table(const Registry& registry);

}  // namespace opscope::flags
