#include "os/executable.h"

#include "base/text.h"
#include "os/linux/elf_file.h"

namespace opscope::os {

Executable read_executable(const std::filesystem::path& path) {
  const auto file = std::make_shared<const elf::File>(path.c_str());
  Executable executable{{}, {}, file->sections_named(".rodata"), file};
  for (const std::string_view name : file->dynamic_texts(DT_NEEDED)) executable.needed_libraries.emplace_back(name);
  for (const int64_t tag : {DT_RUNPATH, DT_RPATH}) {
    for (const std::string_view folders : file->dynamic_texts(tag)) {
      for (std::string& folder : base::split(folders, ':')) {
        for (const std::string_view origin : {"$ORIGIN", "${ORIGIN}"}) {
          if (folder.starts_with(origin)) folder.replace(0, origin.size(), path.parent_path().string());
        }
        executable.library_folders.push_back(folder);
      }
    }
  }
  return executable;
}

}  // namespace opscope::os
