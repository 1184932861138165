// The entry point of the recorder that is linked into a program.
#include <link.h>

#include <string_view>

#include "record/startup.h"

namespace {

// A preloaded recorder finds this one's list of functions and does the work, since it also sees libraries come and go.
__attribute__((constructor)) void start_unless_preloaded() {
  const auto is_recorder = [](dl_phdr_info* module, size_t /*size*/, void* /*data*/) {
    return std::string_view(module->dlpi_name).ends_with("/libopscope.so") ? 1 : 0;
  };
  if (dl_iterate_phdr(is_recorder, nullptr) == 0) opscope::record::start_from_environment();
}

}  // namespace
