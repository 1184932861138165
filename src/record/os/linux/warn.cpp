#include "record/core/warn.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>

namespace opscope::record {
namespace {

struct stat first_stderr {};

}  // namespace

void remember_stderr() { fstat(STDERR_FILENO, &first_stderr); }

void warn(std::initializer_list<std::string_view> parts) {
  struct stat now {};
  if (fstat(STDERR_FILENO, &now) != 0 || now.st_dev != first_stderr.st_dev || now.st_ino != first_stderr.st_ino) return;
  std::array<char, 1024> line{};
  size_t size = std::string_view("opscope: ").copy(line.data(), line.size());
  for (const std::string_view part : parts) size += part.copy(line.data() + size, line.size() - 1 - size);
  line[size] = '\n';
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), size + 1);
}

}  // namespace opscope::record
