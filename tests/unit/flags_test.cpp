#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "flags/migrate.h"
#include "flags/script.h"
#include "flags/shell_syntax.h"
#include "flags/toml.h"
#include "property.h"
#include "tensor/tensor_file.h"

namespace opscope::flags {
namespace {

const Registry& shipped() {
  static const Registry registry = Registry::shipped();
  return registry;
}

rc::Gen<std::string> text_of_pieces(const Words& pieces) {
  return rc::gen::map(rc::gen::container<Words>(rc::gen::elementOf(pieces)),
                      [](const Words& chosen) { return fmt::format("{}", fmt::join(chosen, "")); });
}

TEST(Registry, ShippedEntriesHaveAPurposeAndReferOnlyToKnownFlags) {
  for (const Flag& flag : shipped().flags()) {
    EXPECT_FALSE(flag.purpose.empty()) << flag.name;
    const Words& programs = shipped().sources()[flag.source].programs;
    const std::string program = programs.empty() ? "" : programs[0];
    for (const Words& names : {flag.needs, flag.conflicts, Words(flag.capped_by.empty() ? 0 : 1, flag.capped_by)}) {
      for (const std::string& name : names)
        EXPECT_TRUE(shipped().find(program, split(name, '=')[0])) << flag.name << " names " << name;
    }
  }
}

TEST(Registry, EachRuleForOnReadsValuesAsItsCDoes) {
  const std::vector<std::optional<std::string>> values = {std::nullopt, "", "0", "01", "1", "2", "true"};
  const auto row = [&](OnRule rule) {
    Flag flag;
    flag.on = rule;
    std::string ons;
    for (const auto& value : values) ons += flag.is_on(value) ? '1' : '0';
    return ons;
  };
  EXPECT_EQ(row(OnRule::kSet), "0111111");
  EXPECT_EQ(row(OnRule::kNotZero), "0000111");
  EXPECT_EQ(row(OnRule::kNonzero), "0001110");
  EXPECT_EQ(row(OnRule::kUnlessZero), "1100111");
  EXPECT_EQ(row(OnRule::kOne), "0001100");
}

TEST(Words, SurviveQuotingForAShellAndForToml) {
  expect_for_all([] {
    const auto words = *rc::gen::container<Words>(
        text_of_pieces({"a", " ", "'", "\"", "\\", "$(x)", "\n", "\t", "#", ";", "é", "\x7F"}));
    RC_ASSERT(split_words(shell_words(words), Dialect::kPosix) == words);
    RC_ASSERT(parse_toml("list = " + toml_list(words), "test").list_at("list") == words);
  });
}

TEST(Migrate, IsIdempotentAndChangesOnlyOldNamesAndValues) {
  const Words pieces = {"GGML_OPENCL_MLDRIFT",
                        "_NO_SCALE",
                        "GGML_OPENCL_REPLAY_FA",
                        "SD_QCOM_ML_VAE_HOST_ATTN_BACKEND",
                        "mldrift",
                        "=",
                        "=1 ",
                        "=0 ",
                        " ",
                        "\n",
                        "\r\n",
                        "\"",
                        "'",
                        "#",
                        "$",
                        "$env:",
                        "export ",
                        "unset ",
                        "adb shell ",
                        "./sd ",
                        "\\",
                        "(",
                        "\xE9"};
  const auto without_names = [](std::string text) {
    for (const std::string_view name : {"MLDRIFT", "REPLAY_FA", "REPLAY", "mldrift", "replay"}) {
      for (size_t at = 0; (at = text.find(name)) != std::string::npos;) text.erase(at, name.size());
    }
    return text;
  };
  expect_for_all([&] {
    const std::string script = *text_of_pieces(pieces);
    const std::string once = migrate(script, "x.sh", shipped()).bytes;
    RC_ASSERT(migrate(once, "x.sh", shipped()).bytes == once);
    RC_ASSERT(without_names(once) == without_names(script));
    check_script(script, "x.sh", {}, shipped());
  });
}

TEST(TensorFiles, HoldWhatWasWrittenAndRefuseAnyShorterPart) {
  expect_for_all([] {
    tensor::Tensor written{
        "latent",
        *rc::gen::container<std::vector<int64_t>>(*rc::gen::inRange(1, 5), rc::gen::inRange<int64_t>(1, 5)),
        {}};
    int64_t count = 1;
    for (const int64_t extent : written.shape) count *= extent;
    for (int64_t i = 0; i < count; ++i) written.values.push_back(*rc::gen::inRange(-4000, 4000) / 8.0);
    for (const bool is_npy : {true, false}) {
      const std::string bytes = is_npy ? tensor::to_npy(written) : tensor::to_ggml_tensor(written);
      const auto parse = is_npy ? tensor::parse_npy : tensor::parse_ggml_tensor;
      RC_ASSERT(parse(bytes).shape == written.shape);
      RC_ASSERT(parse(bytes).values == written.values);
      RC_ASSERT_THROWS_AS(parse(bytes.substr(0, *rc::gen::inRange<size_t>(0, bytes.size()))), std::runtime_error);
    }
  });
}

}  // namespace
}  // namespace opscope::flags
