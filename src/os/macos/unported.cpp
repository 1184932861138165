// What opscope finds out only on Linux. Each caller copes with knowing nothing.
#include "os/executable.h"
#include "os/sockets.h"

namespace opscope::os {

Executable read_executable(const std::filesystem::path& /*path*/) { return {}; }

std::vector<LoopbackAddress> listeners_of_session(int64_t /*leader*/, int /*given_port*/) { return {}; }

}  // namespace opscope::os
