// Finds the backends that ggml would open at run time, for `inspect_program`.
#pragma once

#include <filesystem>

#include "launch/inspect.h"

namespace opscope::launch {

// The name of an op, from ggml's own table.
constexpr std::string_view kSignOfGgml = "CROSS_ENTROPY_LOSS_BACK";

void add_backend(ProgramFacts& facts, std::string_view name);
// ggml opens backends that lie beside the program or itself.
void add_backends_beside(ProgramFacts& facts, const std::filesystem::path& file);
// Returns whether there are any.
bool add_backends_of_ollama(ProgramFacts& facts);

}  // namespace opscope::launch
