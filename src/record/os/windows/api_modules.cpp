// Each module that includes the header keeps its link to the recorder in a section of its own. Unlike an export, that
// changes nothing else about the module.
#include "os/windows/pe_image.h"
#include "record/api/api.h"
#include "record/api/calls.h"
#include "record/os/loader.h"

namespace opscope::record::api {

// The launcher loads the recorder before the program's own code runs.
bool is_needed_before_start() { return false; }

bool connect_modules() {
  bool is_connected = false;
  for (const Image::Place& place : loaded_images()) {
    const std::string_view section = pe::View(place.base).section(pe::kApiSection);
    if (section.size() < sizeof(void*)) continue;
    is_connected = true;
    auto* link = reinterpret_cast<const opscope_recorder_**>(const_cast<char*>(section.data()));
    __atomic_store_n(link, open_recorder(), __ATOMIC_RELEASE);
  }
  return is_connected;
}

}  // namespace opscope::record::api
