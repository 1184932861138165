// Forked processes that work apart from this one.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

namespace opscope::launch {

// For a forked child: leaves the terminal's session, blocks all signals and takes a name and a command line of its own,
// so that neither Ctrl-C, `pkill opscope` nor `pkill -f llama-server` reaches it.
void stand_apart(const char* name);
// Likewise, since whoever reads a pipe that it has inherited would wait for it to end.
void close_all_but(std::initializer_list<int> kept);

using Question = std::function<std::string()>;

// Runs `work` in such a child, and waits for it. Calling the argument of `work` has `answer` run in this process, and
// throws if that fails or this process is gone. What `work` throws is thrown here.
void run_in_helper(const char* name, const std::function<void(const Question&)>& work, const Question& answer);

// Such a child that works beside this process, and is killed when this object or this process ends.
class CompanionProcess {
 public:
  // Returns once `work` has asked its one question, and throws what `work` has thrown before that.
  CompanionProcess(const char* name, const std::function<void(const Question&)>& work);
  ~CompanionProcess();
  CompanionProcess(const CompanionProcess&) = delete;
  CompanionProcess& operator=(const CompanionProcess&) = delete;

  void answer(const std::string& text) const;

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace opscope::launch
