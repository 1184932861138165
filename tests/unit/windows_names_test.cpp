// Paths and command lines of Windows, which any system may meet in a capture.
#include <gmock/gmock.h>

#include "base/windows_command_line.h"
#include "privacy/anonymous.h"
#include "privacy/redact.h"
#include "property.h"

namespace opscope {
namespace {

using testing::ElementsAre;

// From Microsoft's "Parsing C command-line arguments".
TEST(WindowsNames, ALineIsCutAsMicrosoftsExamplesSay) {
  EXPECT_THAT(base::split_command_line(R"(x "a b c" d e)"), ElementsAre("x", "a b c", "d", "e"));
  EXPECT_THAT(base::split_command_line(R"(x "ab\"c" "\\" d)"), ElementsAre("x", R"(ab"c)", R"(\)", "d"));
  EXPECT_THAT(base::split_command_line(R"(x a\\\b d"e f"g h)"), ElementsAre("x", R"(a\\\b)", "de fg", "h"));
  EXPECT_THAT(base::split_command_line(R"(x a\\\"b c d)"), ElementsAre("x", R"(a\"b)", "c", "d"));
  EXPECT_THAT(base::split_command_line(R"(x a\\\\"b c" d e)"), ElementsAre("x", R"(a\\b c)", "d", "e"));
  EXPECT_THAT(base::split_command_line(R"(x a"b"" c d)"), ElementsAre("x", R"(ab" c d)"));
  EXPECT_THAT(base::split_command_line(R"("C:\a b\" c)"), ElementsAre(R"(C:\a b\)", "c"));
}

TEST(WindowsNames, JoinedWordsAreCutIntoTheSame) {
  expect_for_all([] {
    std::vector<std::string> words = *rc::gen::container<std::vector<std::string>>(
        rc::gen::container<std::string>(rc::gen::elementOf(std::string("ab \t\n\"\\^"))));
    words.insert(words.begin(), "program");
    RC_ASSERT(base::split_command_line(base::join_command_line(words)) == words);
  });
}

TEST(WindowsNames, TheHomeFolderIsStoredAsATildeHoweverItIsSpelt) {
  const privacy::Redactor redactor({}, R"(C:\Users\Ann Lee)");
  EXPECT_THAT(
      redactor.command({R"(C:\Users\Ann Lee\bin\llama-cli.EXE)", "-m", "c:/users/ann lee/a.gguf", "-p", "secret",
                        "--lora", R"(C:\Users\Ann Leeds\b.gguf)", "--unknown", R"(D:\models\c.gguf)"}),
      ElementsAre(R"(~\bin\llama-cli.EXE)", "-m", "~/a.gguf", "-p", "<redacted>", "--lora", R"(C:\Users\<user>\b.gguf)",
                  "--unknown", R"(D:\models\c.gguf)"));
}

TEST(WindowsNames, NoOtherSpellingKeepsTheUsersName) {
  const privacy::Redactor redactor({}, R"(C:\Users\Zoë)");
  for (const char* path : {R"(\users\Zoë\a.gguf)", R"(C:\\Users\\Zoë\\a.gguf)", R"(C:\USERS\ZOË\a.gguf)",
                           R"(..\..\Zoë\a.gguf)", R"(C:\Users\ZO~1\a.gguf)"}) {
    EXPECT_THAT(redactor.with_home_as_tilde(path),
                testing::AllOf(testing::HasSubstr("<user>"), testing::EndsWith("a.gguf")))
        << path;
  }
  EXPECT_EQ(redactor.with_home_as_tilde(R"(C:\Users\Public\a.gguf)"), R"(C:\Users\Public\a.gguf)");
}

TEST(WindowsNames, WhatIsSharedHasNoFolders) {
  EXPECT_EQ(privacy::without_folders(R"(--model=C:\Users\Ann\a.gguf,D:\b.gguf)"), "--model=a.gguf,b.gguf");
  EXPECT_EQ(privacy::without_folders(R"(C:\Users\Ann\OUT\)"), "OUT");
  EXPECT_EQ(privacy::without_folders_of_words(R"(read C:\Users\Ann\a.gguf and /home/ann/b.gguf)"),
            "read a.gguf and b.gguf");
}

}  // namespace
}  // namespace opscope
