// The kernel's number for the calling thread, asked for once.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace opscope::record {

inline uint32_t thread_id() {
  static constinit thread_local uint32_t id = 0;
  if (id == 0) id = static_cast<uint32_t>(syscall(SYS_gettid));
  return id;
}

}  // namespace opscope::record
