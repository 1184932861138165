// A preset as TOML that is fit for a repository.
//
// A word that may not be stored is written as `{ private = "api-key" }`, and its value goes into a second file, which
// the preset names in `private_file`. A path in the home folder is written as `{ home = "models/a.gguf" }`. These are
// tables and not patterns within strings, so no string is ever expanded.
#pragma once

#include "flags/disclosure.h"
#include "flags/preset.h"

namespace opscope::flags {

struct PresetTexts {
  std::string preset;
  std::string private_values;  // empty if there are none
};

// The reference and `private_file` are written as they stand, so they should be relative to the preset's file.
PresetTexts to_toml(const Preset& preset, const Disclosure& disclosure, const Registry& registry,
                    const std::string& private_file);

}  // namespace opscope::flags
