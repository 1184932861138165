// What the writer on Windows says of the machine.
#pragma once

#include <cstdint>
#include <string>

namespace opscope::os {

std::string processor_name();
uint64_t installed_memory_bytes();

}  // namespace opscope::os
