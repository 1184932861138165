// Which C library the host has. One build of the recorder serves both glibc and musl.
#pragma once

#include <link.h>

#include <string_view>

namespace opscope::record {

inline bool runs_on_musl() {
  const auto is_musl = [](dl_phdr_info* module, size_t /*size*/, void* /*data*/) {
    return std::string_view(module->dlpi_name).find("/ld-musl-") == std::string_view::npos ? 0 : 1;
  };
  return dl_iterate_phdr(is_musl, nullptr) != 0;
}

}  // namespace opscope::record
