#include "write/junit.h"

#include <fmt/format.h>

#include "write/cells.h"

namespace opscope::write {
namespace {

std::string attribute(std::string_view raw) {
  std::string safe;
  for (const char c : printable(raw))
    safe += std::string_view("<>&\"").find(c) == std::string_view::npos ? std::string(1, c)
                                                                        : fmt::format("&#{};", static_cast<int>(c));
  return safe;
}

}  // namespace

std::string to_junit(const table::Table& checks, const std::string& suite) {
  std::string cases;
  int failures = 0;
  int errors = 0;
  for (const std::vector<table::Cell>& row : checks.rows) {
    const auto field = [&](const char* key) { return attribute(checks.get<std::string>(row, key).value_or("")); };
    cases += fmt::format("    <testcase classname=\"{}\" name=\"{}\">\n", attribute(suite), field("name"));
    if (field("result") != "pass") {
      const bool failed = field("result") == "fail";
      ++(failed ? failures : errors);
      cases += fmt::format("      <{} type=\"{}\" message=\"{}\"/>\n", failed ? "failure" : "error", field("id"),
                           field("reason"));
    }
    if (!field("value_text").empty())
      cases += fmt::format("      <system-out>{}; {}</system-out>\n", field("value_text"), field("limit_text"));
    cases += "    </testcase>\n";
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{}" tests="{}" failures="{}" errors="{}">
{}  </testsuite>
</testsuites>
)",
                     attribute(suite), checks.rows.size(), failures, errors, cases);
}

}  // namespace opscope::write
