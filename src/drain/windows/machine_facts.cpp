#include "drain/machine_facts.h"

#include "capture/chunk_records.h"
#include "os/machine.h"
#include "os/windows/machine.h"

namespace opscope::drain {

// The writer has inherited the launcher's processors, as the program has.
std::vector<std::pair<std::string_view, std::string>> describe_machine(uint32_t /*pid*/) {
  namespace property = capture::property;
  return {
      {property::kCpu, os::processor_name()},
      {property::kCores, std::to_string(os::usable_cpus().size())},
      {property::kMemoryBytes, std::to_string(os::installed_memory_bytes())},
  };
}

}  // namespace opscope::drain
