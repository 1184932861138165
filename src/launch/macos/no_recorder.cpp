// There is no recorder for macOS, so whatever needs one on this machine says that.
#include "launch/inspect.h"
#include "launch/recording.h"

namespace opscope::launch {
namespace {

base::Error no_recorder() {
  return base::system_failure("opscope does not record on macOS; here it reads captures and logs");
}

}  // namespace

std::filesystem::path find_recorder() { throw no_recorder(); }

void check_is_supported(const RecordingRequest& /*request*/) {}

Recorded record(RecordingRequest /*request*/) { throw no_recorder(); }

ProgramFacts inspect_program(const std::string& name) {
  ProgramFacts facts;
  facts.path = check_program(name);
  return facts;
}

}  // namespace opscope::launch
