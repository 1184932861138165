#include <gmock/gmock.h>

#include "cli/options/values.h"
#include "model/roof.h"
#include "property.h"
#include "table/units.h"
#include "write/cells.h"
#include "write/text_layout.h"
#include "write/writers.h"

namespace opscope {
namespace {

TEST(Units, KeepThreeFiguresAcrossEachStep) {
  EXPECT_EQ(table::format_time(999), "999 ns");
  EXPECT_EQ(table::format_time(999.7), "1.00 µs");
  EXPECT_EQ(table::format_time(9'996'000), "10.0 ms");
  EXPECT_EQ(table::format_time(-12'340), "-12.3 µs");
  EXPECT_EQ(table::format_bytes(3 << 19), "1.50 MiB");
  EXPECT_EQ(table::format_count(-1'234'567), "-1,234,567");
}

TEST(Values, TimesNeedASensibleFormAndUnit) {
  EXPECT_EQ(cli::parse_time_ns("--to", "1.5"), 1'500'000'000);
  EXPECT_EQ(cli::parse_time_ns("--to", "250ms"), 250'000'000);
  for (const char* bad : {"", "-1", "1,5", "nan", "inf", "1e30", "5 parsecs"}) {
    EXPECT_THROW(cli::parse_time_ns("--to", bad), std::runtime_error) << bad;
  }
  EXPECT_DOUBLE_EQ(cli::parse_percentage("--fail-above", "3%"), 0.03);
}

TEST(Roofs, ComeBackFromTheirText) {
  expect_for_all([](uint16_t gigabytes, uint8_t threads, uint32_t size_bytes) {
    const model::Roof roof{"NVIDIA: H200", "cache", (gigabytes + 1) * 1e9, threads, size_bytes};
    RC_ASSERT(model::parse_roof(model::format_roof(roof)) == roof);
  });
  for (const char* bad : {"memory=4", "CPU:memory", "CPU:speed=4", "CPU:f32=-4", "CPU:f32=4,5", "CPU:f32=nan"}) {
    EXPECT_EQ(model::parse_roof(bad), std::nullopt) << bad;
  }
}

TEST(Printable, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(write::printable("a\x1B[2J\n\xFF\xC2\x9B\xED\xA0\x80µ"), "a\\x1b[2J\\x0a\\xff\\xc2\\x9b\\xed\\xa0\\x80µ");
}

TEST(Text, NoLineIsWiderThanTheScreen) {
  using table::Unit;
  expect_for_all([](const std::string& prose, const std::vector<std::pair<std::string, int32_t>>& rows) {
    const auto width = *rc::gen::inRange<size_t>(40, 200);
    table::Report report{
        {prose, prose}, {}, {{"id", prose}}, {{"id", prose, prose}}, {{"key", prose, {}, {}, {prose}}}, ""};
    report.tables[0].columns = {
        {"a", "name"}, {"b", "total", Unit::kTime}, {"c", "share", Unit::kShareBar}, {"d", "more", Unit::kText, 1}};
    for (const auto& [name, number] : rows) report.tables[0].rows.push_back({name + "层", int64_t{number}, 0.5, name});
    std::istringstream lines(write::to_text(report, {width}));
    for (std::string line; std::getline(lines, line);) RC_ASSERT(write::width_of(line) <= width);
  });
}

}  // namespace
}  // namespace opscope
