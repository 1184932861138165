// The writer's child that runs an `Observer`.
#pragma once

#include <sys/types.h>

#include "drain/process_writer.h"
#include "launch/observer.h"

namespace opscope::launch {

class ObserverProcess {
 public:
  // `region_file` is the one descriptor of the writer's that it keeps.
  ObserverProcess(const Observer& observer, const drain::Region& region, int region_file);
  ~ObserverProcess();
  ObserverProcess(const ObserverProcess&) = delete;
  ObserverProcess& operator=(const ObserverProcess&) = delete;

  // What it has sent since the last call. This never waits.
  std::vector<drain::Observed> receive() const;

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace opscope::launch
