// There is no recorder for macOS, so whatever needs one on this machine says that.
#include "launch/attach.h"
#include "launch/helper_process.h"
#include "launch/inspect.h"
#include "launch/process_map.h"
#include "launch/recording.h"

namespace opscope::launch {
namespace {

base::Error no_recorder() {
  return base::system_failure("opscope records only on Linux; here it reads captures and logs");
}

}  // namespace

std::filesystem::path find_recorder() { throw no_recorder(); }

Recorded record(RecordingRequest /*request*/) { throw no_recorder(); }

Attached attach(const AttachRequest& /*request*/) { throw no_recorder(); }

CompanionProcess::CompanionProcess(const char* /*name*/, const std::function<void(const Question&)>& /*work*/) {
  throw no_recorder();
}

CompanionProcess::~CompanionProcess() = default;

void CompanionProcess::answer(const std::string& /*text*/) const {}

std::optional<std::string> capture_of(pid_t /*pid*/) { return std::nullopt; }

std::vector<std::string> files_in_use_by(pid_t /*pid*/) { return {}; }

ProgramFacts inspect_program(const std::string& name) {
  ProgramFacts facts;
  facts.path = check_program(name);
  return facts;
}

int ptrace_scope() { return 0; }

std::string explain_ptrace_scope(int /*scope*/, bool /*is_root*/) { return no_recorder().what(); }

}  // namespace opscope::launch
