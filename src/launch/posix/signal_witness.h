// Tells a signal sent to this process alone from one sent to its whole group, which the kernel does not.
#pragma once

#include <sys/types.h>

#include <csignal>

namespace opscope::launch {

// An idle process in the same group. Construct it while the signals in question are blocked.
class SignalWitness {
 public:
  SignalWitness();
  ~SignalWitness();
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;

  bool also_got(int signal_number) const;

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace opscope::launch
