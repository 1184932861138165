#include "cli/output/side_files.h"

#include "cli/options/destinations.h"
#include "library/side_files.h"

namespace opscope::cli {
namespace {

// Returns the name that it has got.
std::string save_beside(const std::string& capture, const library::SideFile& file) {
  const os::Destination destination = outputs().by_default(capture, file.suffix, file.kind);
  destination.write(file.text);
  return destination.path;
}

// Of two files whose names differ only in their extensions, the second is given by that.
std::string saved_as(const std::string& image, const std::string& data) {
  const size_t extension = data.rfind('.');
  return "Saved as " + image + " and " + data.substr(image.starts_with(data.substr(0, extension + 1)) ? extension : 0);
}

}  // namespace

void save_side_files(const std::string& capture, library::Reported& reported) try {
  for (table::Table& table : reported.report.tables) {
    const std::optional<library::SideFiles> files = library::side_files_of(reported, table.key);
    if (!files) continue;
    const std::string data = save_beside(capture, files->data);
    table.notes.push_back(saved_as(save_beside(capture, files->image), data));
  }
} catch (const std::runtime_error& error) {
  reported.report.notes.push_back({"side-files", error.what()});
}

}  // namespace opscope::cli
