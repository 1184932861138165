// The forms in which a report can be written.
#pragma once

#include <span>

#include "table/report.h"

namespace opscope::write {

struct Style {
  size_t width = 120;  // in columns
  bool colour = false;
  bool unicode = true;
};

std::string to_text(const table::Report& report, const Style& style);
std::string to_json(const table::Report& report, const Style& style);
std::string to_csv(const table::Report& report, const Style& style);
std::string to_markdown(const table::Report& report, const Style& style);

// Each of these needs its section in the report.
std::string to_dot(const table::Report& report, const Style& style);
std::string to_roofline_svg(const table::Report& report);
std::string to_roofline_csv(const table::Report& report);

struct Format {
  std::string_view name;
  std::string (*write)(const table::Report&, const Style&);
};

inline constexpr std::array kFormats = {Format{"text", to_text}, Format{"json", to_json}, Format{"csv", to_csv},
                                        Format{"md", to_markdown}, Format{"dot", to_dot}};

}  // namespace opscope::write
