#include <gmock/gmock.h>

#include <random>

#include "base/unicode/encoding.h"
#include "base/whole_file.h"
#include "bundle/files.h"
#include "bundle/selector.h"
#include "bundle/values.h"
#include "launch/recording.h"
#include "os/files.h"
#include "os/output_file.h"
#include "property.h"
#include "tensor/raw_values.h"

namespace opscope::bundle {
namespace {

TEST(Halves, EveryOneComesBackAndTiesGoToTheEvenNeighbour) {
  using namespace tensor;
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const float value = half_to_float(bits);
    ASSERT_EQ(float_to_half(value), bits);
    ASSERT_EQ(float_to_half(-value), bits | 0x8000);
    const float tie = bits == 0x7BFF ? 65520 : (value + half_to_float(bits + 1)) / 2;
    ASSERT_EQ(float_to_half(tie), bits + bits % 2);
    ASSERT_EQ(float_to_half(std::nextafter(tie, 0.0F)), bits);
    ASSERT_EQ(float_to_half(std::nextafter(tie, INFINITY)), bits + 1);
  }
  EXPECT_EQ(half_to_float(0x3C00), 1);
  EXPECT_EQ(round_to_half(-3e38F), -INFINITY);
  EXPECT_TRUE(std::isnan(round_to_half(NAN)));
}

TEST(Scalars, ComeBackFromTheirText) {
  expect_for_all([](uint64_t bits) {
    for (const auto& [type, bytes] : std::map<std::string, size_t>{{"char", 1},
                                                                   {"ushort", 2},
                                                                   {"int", 4},
                                                                   {"float", 4},
                                                                   {"long", 8},
                                                                   {"ulong", 8},
                                                                   {"double", 8},
                                                                   {"int2", 8}}) {
      Argument given;
      given.type = type;
      Argument read = given;
      given.value.assign(reinterpret_cast<const char*>(&bits), bytes);
      set_value(read, number_in(given).value_or("hex:" + to_hex(given.value)));
      RC_ASSERT(read.value == given.value);
    }
  });
}

TEST(Scalars, OfAnUnknownTypeGoByTheirSizeAndForm) {
  Argument argument;
  argument.value = "1234";
  for (const auto& [text, hex] : std::map<std::string, std::string>{
           {"-2", "feffffff"}, {"4000000000", "00286bee"}, {"1.0", "0000803f"}, {"hex:0a0B0c0D", "0a0b0c0d"}}) {
    set_value(argument, text);
    EXPECT_EQ(to_hex(argument.value), hex);
  }
  for (const char* bad : {"", "1,5", "5000000000", "hex:00", "hex:0", "hex:zz000000"})
    EXPECT_THROW(set_value(argument, bad), std::runtime_error) << bad;
}

// Each letter of `launches` is a kernel.
std::string taken_by(const std::string& text, const std::string& launches) {
  Selector selector(text);
  std::string taken;
  for (const char kernel : launches) taken += selector.takes({kernel}) ? kernel : '.';
  return taken;
}

TEST(Selectors, TakeOneStretch) {
  EXPECT_EQ(taken_by("b", "abbcb"), ".bb..");
  EXPECT_EQ(taken_by("b@2..a", "abcbcaba"), "...bca..");
  EXPECT_EQ(taken_by("a..a", "abaa"), "aba.");
  EXPECT_EQ(taken_by("*@3+2", "abcde"), "..cd.");
  for (const char* bad : {"", "a..", "..b", "a+", "a@0", "a+2..b", "a b", "a+5000"})
    EXPECT_THROW(Selector{bad}, std::runtime_error) << bad;
}

TEST(Checksums, AreThePublishedOnes) { EXPECT_EQ(checksum_of("foobar"), "85944171f73967e8"); }

TEST(Manifests, AreWrittenAsTheyWereReadOrElseRefused) {
  const os::TemporaryDirectory folder;
  std::filesystem::copy(OPSCOPE_FIXTURES "/version-1.bundle", folder.path(), std::filesystem::copy_options::recursive);
  const std::string path = folder.path() + "/" + kManifestName;
  const auto rewritten = [&](const std::string& text) {
    os::rewrite_file(path, text);
    save_manifest(load(folder.path(), base::to_utf8));
    return base::read_whole_file(path, kMaxTextBytes);
  };
  const std::string sound = base::read_whole_file(path, kMaxTextBytes);
  EXPECT_EQ(rewritten(sound), sound);
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 400; ++round) {
    std::string text = sound;
    text[random() % text.size()] = "0123456789 -.\"[]{},ex"[random() % 21];
    try {
      text = rewritten(text);
    } catch (const std::runtime_error&) {
      continue;
    }
    ++accepted;
    EXPECT_EQ(rewritten(text), text);
  }
  EXPECT_THAT(accepted, testing::AllOf(testing::Gt(0), testing::Lt(200)));
}

}  // namespace
}  // namespace opscope::bundle
