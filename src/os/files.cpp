#include "os/files.h"

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "os/descriptors.h"

namespace opscope::os {

void create_private_file(const std::filesystem::path& path, std::string_view bytes) {
  const int file = open_to_append(path.string(), {.is_private = true, .must_be_new = true});
  const int error = file < 0 ? errno : write_all(file, bytes);
  if (file >= 0) close_file(file);
  if (error != 0) throw base::system_failure("cannot write " + path.string() + ": " + std::strerror(error));
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace opscope::os
