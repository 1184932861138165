#include "os/executable.h"

#include "os/windows/opening.h"
#include "os/windows/pe_image.h"

namespace opscope::os {

Executable read_executable(const std::filesystem::path& path) {
  const std::shared_ptr<const void> file = map_image(path.string());
  const pe::View image(file.get());
  if (!image) return {};
  const std::vector<std::string_view> needed = image.needed();
  return {{needed.begin(), needed.end()}, {path.parent_path().string()}, {image.section(".rdata")}, file};
}

}  // namespace opscope::os
