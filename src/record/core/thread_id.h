// The kernel's number for the calling thread, asked for once.
#pragma once

#include "record/os/system.h"

namespace opscope::record {

namespace detail {
inline constinit thread_local uint32_t known_thread_id = 0;  // forgotten in a forked child
}

inline uint32_t thread_id() {
  if (detail::known_thread_id == 0) detail::known_thread_id = ask_for_thread_id();
  return detail::known_thread_id;
}

}  // namespace opscope::record
