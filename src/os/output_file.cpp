#include "os/output_file.h"

#include <cerrno>
#include <cstring>

#include "os/output_mark.h"

namespace opscope::os {

std::string cannot_write(const std::string& path, int error) {
  return "cannot write " + path + ": " + std::strerror(error);
}

std::string Destination::why_worth_keeping() const {
  // A program reads more models than its command names, such as the later parts of a split GGUF file.
  if (is_model_file(path)) return "an output would overwrite the model " + path + "; name another file";
  if (replaces_anything || is_output_of_kind(path, kind)) return "";
  return path + " exists, and is not opscope's own " + std::string(kind.name) +
         "; name another file, or add --force to replace it";
}

void Destination::write(std::string_view bytes) const {
  OutputFile file(*this);
  file.append(bytes);
  file.commit();
}

void OutputFile::fail() const {
  const int error = errno;
  throw WriteError(cannot_write(destination_.path, error), error);
}

void OutputFile::append(std::string_view bytes) {
  if ((errno = write_all(file_, bytes)) != 0) fail();
}

}  // namespace opscope::os
