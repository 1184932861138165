// Keeps a page that is attached to a bug report from naming its user or machine.
#pragma once

#include <string>
#include <string_view>

namespace opscope::write {

struct Privacy {
  std::string home;
  std::string host;

  // With `~` for this home directory and any in the usual places, and `<host>` for the host's name, long or short.
  std::string scrub(std::string text) const;
};

}  // namespace opscope::write
