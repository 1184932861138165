// Where this process's one command may write.
#pragma once

#include "flags/preset.h"
#include "os/outputs.h"

namespace opscope::cli {

// The parser has told it of --force, and of every value that does not belong to an output's option.
os::Outputs& outputs();

// For what is read though the command line does not name it.
void add_inputs_of(const flags::Launch& launch);
void add_inputs_of(const flags::Preset& preset);

// For an output beside a report or a program's own, which have standard output. Nothing if `path` is empty.
std::optional<os::Destination> side_output(std::string_view option, const std::string& path,
                                           const base::OutputKind& kind);

}  // namespace opscope::cli
