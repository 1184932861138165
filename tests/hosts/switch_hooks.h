// Takes the recorder's hooks out of this process, or puts them back. See src/capture/control.h.
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>

// Both ways do the slow step of putting them back, so that the work that follows starts alike.
static inline bool switch_hooks(bool wanted) {
  enum { kWithdraw = 4, kReinstall = 5 };
  int64_t (*control)(uint8_t, const void*, uint64_t) = NULL;
  *(void**)&control = dlsym(RTLD_DEFAULT, "opscope_control");
  if (!control || control(kWithdraw, NULL, 0) < 0 || control(kReinstall, NULL, 0) < 0) return false;
  return wanted || control(kWithdraw, NULL, 0) >= 0;
}
