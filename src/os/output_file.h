// Writes a file beside its place and renames it when it is whole, so that a failure leaves the old one as it was.
#pragma once

#include <string>

#include "base/error.h"
#include "base/output_kinds.h"
#include "os/descriptors.h"

namespace opscope::os {

constexpr std::string_view kStandardError = "/dev/stderr";

// A place that `Outputs` has approved.
struct Destination {
  std::string path;  // `-` is standard output
  base::OutputKind kind;
  bool replaces_anything = false;

  // `-`, a device, a pipe or an open descriptor such as /dev/stdout. These are written in place.
  bool is_stream() const;
  // Empty if it may be written now, or else why not.
  std::string obstacle() const;
  void write(std::string_view bytes) const;
  // For a file that is there and not empty: why it must not be replaced, or nothing.
  std::string why_worth_keeping() const;
};

// The message for an errno.
std::string cannot_write(const std::string& path, int error);

struct WriteError : base::Error {
  WriteError(const std::string& message, int number) : Error(base::ErrorKind::kSystem, message), number(number) {}
  int number;  // an errno
};

// Each function throws an error that names the file. Without `commit`, nothing is left behind.
class OutputFile {
 public:
  // A file that is replaced keeps its owner and mode, and a link to it stays a link.
  explicit OutputFile(Destination destination);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void append(std::string_view bytes);
  void commit();

 private:
  void create_beside_target();
  [[noreturn]] void fail() const;

  Destination destination_;
  std::string target_;      // where any links lead
  std::string unfinished_;  // empty for a stream, while the file has no name, and after `commit`
  bool is_unnamed_ = false;
  int file_ = -1;
};

// For a command whose purpose is to change this very file.
inline void rewrite_file(const std::string& path, std::string_view bytes) {
  Destination{path, {"file"}, true}.write(bytes);
}

}  // namespace opscope::os
