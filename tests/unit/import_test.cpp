#include <fmt/format.h>

#include "model/ggml_ids.h"
#include "property.h"
#include "read/input/cursor.h"
#include "read/input/json.h"
#include "read/reader.h"

namespace opscope::read {
namespace {

// As a pipe may deliver it.
Input in_pieces(std::string_view text, size_t piece_bytes) {
  return Input([source = Input::source_of(text), piece_bytes](char* buffer, size_t size) {
    return source(buffer, std::min(size, piece_bytes));
  });
}

TEST(Import, TimesKeepEveryNanosecondAtTheScaleOfAnEpoch) {
  expect_for_all([] {
    const int64_t ns = *rc::gen::inRange<int64_t>(0, 2'000'000'000'000'000'000);
    for (const std::string& text :
         {fmt::format("{}.{:03}", ns / 1000, ns % 1000), fmt::format("{}e-3", ns), fmt::format("0.{:019}E+16", ns)}) {
      const Json number{Json::Kind::kScalar, "", text, {}};
      RC_ASSERT(number.integer(3).value_or(-1) == ns);
    }
  });
}

TEST(Import, NumbersReadTheSameWithAPointOrAComma) {
  expect_for_all([] {
    const int hundredths = *rc::gen::inRange(0, 100'000'000);
    for (const char mark : {'.', ','}) {
      const std::string text = fmt::format(" {}{}{:02} ms, next", hundredths / 100, mark, hundredths % 100);
      RC_ASSERT(Cursor(text).time_ns().value_or(-1) == int64_t{hundredths} * 10'000);
    }
  });
  EXPECT_EQ(parse_number("1,234.5"), 1234.5);
  EXPECT_EQ(parse_number("1.234,5"), 1234.5);
  for (const char* text : {"1.2.3", "-1", "inf", "nan", "1e999", ""})
    EXPECT_EQ(parse_number(text), std::nullopt) << text;
}

TEST(Import, TextIsTheSameHoweverItArrivesInPieces) {
  using namespace std::string_view_literals;
  // UTF-16, with a surrogate pair, a lone surrogate and each kind of line end.
  constexpr std::string_view kSaved =
      "\xFF\xFE"
      "a\0\r\0\n\0\x3D\xD8\x00\xDE\r\0\x3D\xD8"
      "b\0\n\0"sv;
  for (size_t piece_bytes = 1; piece_bytes < kSaved.size(); ++piece_bytes)
    EXPECT_EQ(cleaned(decoded(in_pieces(kSaved, piece_bytes))).read_all(), "a\n😀\r�b\n") << piece_bytes;
}

TEST(Import, ATraceCutAnywhereGivesItsWholeRecords) {
  expect_for_all([] {
    std::string text = "[";
    std::vector<size_t> ends;
    for (int i = *rc::gen::inRange(1, 8); i >= 0; --i) {
      const std::string name = *rc::gen::element<std::string>("a", "}]", "\\\"{", "\\\\");
      text += fmt::format(R"({{"ph":"X","name":"{}","ts":{},"dur":1,"args":{{"v":[1]}}}})", name, 2 * i);
      ends.push_back(text.size());
      text += *rc::gen::element<std::string>(",", ",\n", " ,\r\n  ");
    }
    const size_t cut = *rc::gen::inRange(ends[0], text.size());
    const auto whole_run = read_bytes({reinterpret_cast<const uint8_t*>(text.data()), cut});
    const model::Trace& trace = *whole_run;
    RC_ASSERT(std::ssize(trace.ops) == std::ranges::upper_bound(ends, cut) - ends.begin());
    RC_ASSERT(!trace.run.why_incomplete.empty() && trace.run.lost.empty());
  });
}

// From include/ggml.h of spring and of August 2026.
TEST(Import, OpIdsFollowTheVersionOfGgml) {
  using model::ggml::op_id;
  for (const auto& [op, spring, august] : {std::tuple("MUL_MAT", 29, 29), std::tuple("FLASH_ATTN_EXT", 73, 74),
                                           std::tuple("UNARY", 86, 91), std::tuple("GLU", 95, 100)}) {
    EXPECT_EQ(op_id(op, {0, 9, 11}), spring);
    EXPECT_EQ(op_id(op, {0, 21, 0}), august);
  }
  EXPECT_EQ(op_id("COL2IM_1D", {0, 9, 11}), std::nullopt);
}

}  // namespace
}  // namespace opscope::read
