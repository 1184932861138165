// What needs ptrace, /proc or fork says so on other systems.
#include <tuple>

#include "launch/attach.h"
#include "launch/helper_process.h"
#include "launch/process_map.h"

namespace opscope::launch {
namespace {

constexpr const char* kNoAttach = "attaching to a process works only on Linux; start the program with `opscope run`";

}  // namespace

Attached attach(const AttachRequest& /*request*/) { throw base::usage_error(kNoAttach); }

CompanionProcess::CompanionProcess(const char* /*name*/, const std::function<void(const Question&)>& /*work*/) {
  throw base::usage_error("--metrics works only on Linux");
}

// None is ever made, so these only give the members a use.
CompanionProcess::~CompanionProcess() { std::ignore = pid_; }

void CompanionProcess::answer(const std::string& /*text*/) const { std::ignore = socket_; }

std::optional<std::string> capture_of(pid_t /*pid*/) {
  throw base::usage_error("following a process works only on Linux; name the capture that `opscope run` is writing");
}

std::vector<std::string> files_in_use_by(pid_t /*pid*/) { return {}; }

int ptrace_scope() { return kNoPtrace; }

std::string explain_ptrace_scope(int /*scope*/, bool /*is_root*/) { return kNoAttach; }

}  // namespace opscope::launch
