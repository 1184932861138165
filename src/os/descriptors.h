// What `OutputFile`, its marks and a capture need of files that are open by number.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opscope::os {

// These return -1 on failure, and errno then says why. Neither waits for the other end of a pipe.
int open_to_read(const std::string& path);
struct Appending {
  bool is_private = false;  // if it is created
  bool must_be_new = false;
};
int open_to_append(const std::string& path, Appending how);
void close_file(int file);

bool is_pipe_or_terminal(int file);
int64_t size_of(int file);
// As many of its first bytes as it has.
std::string read_start(int file, size_t bytes);
// Returns 0 or an errno.
int write_all(int file, std::string_view bytes);
bool is_out_of_space(int error);

// A few bytes that go with a file without being in it: an extended attribute, or a stream of NTFS. Where the file
// system has none, writing does nothing and reading gives an empty text.
std::string read_attribute(int file, const char* name);
void write_attribute(int file, const char* name, std::string_view value);

}  // namespace opscope::os
