// What a reader should know about this process.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace opscope::record {

// Call it before the program runs, which may later be unable to open /proc.
void remember_command_line();

// Writes as many Property records as fit, already redacted, and returns their size. Makes no system call.
size_t describe_process(std::string_view more_settings, std::span<uint8_t> out);

}  // namespace opscope::record
