// What POSIX leaves to each system. Only the code for POSIX systems, here and in `launch`, includes this.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "os/descriptors.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS has no header for it

namespace opscope::os {

// The unit of `rusage::ru_maxrss`.
extern const int64_t kResidentUnitBytes;

void punch_hole(int file, off_t offset, off_t bytes);
// A file in that folder that has no name yet, or -1 where the system or the file system has none.
int open_unnamed_in(const std::string& folder, mode_t mode);
bool give_name(int unnamed_file, const char* path);

// Takes one of these signals, which are blocked. Returns its number, or -1 if none has come in time.
int take_signal(const sigset_t& signals, std::optional<int64_t> at_most_ns);

// These two do nothing on a system that cannot.
void end_with_parent();
void set_process_name(const char* name);

}  // namespace opscope::os
