// What opscope does itself on Windows, held against what the system does.
#include <gtest/gtest.h>

#include "../property.h"
#include "base/windows_command_line.h"
#include "os/files.h"
#include "os/windows/pe_image.h"
#include "os/windows/text.h"
#include "record/hook/forwarder.h"

#include <shellapi.h>

namespace opscope {
namespace {

std::vector<std::string> split_by_windows(const std::string& line) {
  int count = 0;
  wchar_t** words = CommandLineToArgvW(os::widen(line).c_str(), &count);
  std::vector<std::string> texts;
  for (const wchar_t* word : std::span(words, static_cast<size_t>(count))) texts.push_back(os::narrow(word));
  LocalFree(static_cast<void*>(words));
  return texts;
}

TEST(WindowsCommandLine, WindowsReadsTheWordsThatWereJoined) {
  expect_for_all([] {
    const auto word = rc::gen::container<std::string>(rc::gen::elementOf(std::string("ab \t\"\\&%")));
    std::vector<std::string> words = *rc::gen::container<std::vector<std::string>>(word);
    words.insert(words.begin(), R"(C:\Program Files\模型.exe)");
    RC_ASSERT(split_by_windows(base::join_command_line(words)) == words);
  });
}

TEST(WindowsGlob, MatchesAsAShellDoes) {
  EXPECT_TRUE(os::matches_glob("blk.12.ffn_up", "blk.1[0-4].*_u?"));
  EXPECT_FALSE(os::matches_glob("blk.15.ffn_up", "blk.1[0-4].*"));
  EXPECT_TRUE(os::matches_glob("b", "[!a]"));
  EXPECT_FALSE(os::matches_glob("a", "[!a]"));
  EXPECT_TRUE(os::matches_glob("a*", R"(a\*)"));
  EXPECT_FALSE(os::matches_glob("ab", R"(a\*)"));
  EXPECT_TRUE(os::matches_glob("a[", "a["));
  EXPECT_FALSE(os::matches_glob("A", "a"));
}

TEST(PeImage, FindsTheExportsThatTheLoaderFinds) {
  HMODULE library = GetModuleHandleW(L"kernel32.dll");
  const pe::View image(library);
  size_t count = 0;
  image.for_each_export([&](std::string_view name, void* function) {
    ++count;
    EXPECT_EQ(function, reinterpret_cast<void*>(GetProcAddress(library, std::string(name).c_str()))) << name;
    EXPECT_EQ(function, image.exported(name)) << name;
  });
  EXPECT_GT(count, 1000U);
  EXPECT_EQ(image.exported("NoSuchFunction"), nullptr);
}

// Reals share the first four places with integers here, and the rest of the arguments is on the stack.
[[gnu::noinline]] int64_t weigh(int64_t a, float b, double c, float d, int64_t e, double f, int64_t g, int64_t h) {
  return static_cast<int64_t>(static_cast<double>(a + 10'000 * e + 1'000'000 * g + 10'000'000 * h) + 10 * b + 100 * c +
                              1000 * d + 100'000 * f);
}

int64_t first_argument = 0;

void overwrite_vector_registers() {
  asm volatile("pcmpeqd %%xmm0, %%xmm0; pcmpeqd %%xmm1, %%xmm1; pcmpeqd %%xmm2, %%xmm2; pcmpeqd %%xmm3, %%xmm3" ::
                   : "xmm0", "xmm1", "xmm2", "xmm3");
}

void watch_weighing(const record::Module* /*module*/, int64_t a) {
  first_argument = a;
  overwrite_vector_registers();
}

int64_t around_weighing(record::Call<int64_t>& call, int64_t a) {
  watch_weighing(call.module, a);
  return call.proceed();
}

bool is_odd(int64_t a) { return a % 2 == 1; }

TEST(Forwarder, PassesOnArgumentsThatItsHandlerDoesNotDeclare) {
  const record::Module program({GetModuleHandleW(nullptr), ""});
  for (const record::Wrapper wrap : {record::kWatch<watch_weighing>, record::kForward<around_weighing>,
                                     record::kForwardIf<around_weighing, is_odd>}) {
    auto* hooked = reinterpret_cast<decltype(&weigh)>(wrap(reinterpret_cast<void*>(weigh), &program));
    first_argument = 0;
    EXPECT_EQ(hooked(1, 2, 3, 4, 5, 6, 7, 8), 87'654'321);
    EXPECT_EQ(first_argument, 1);
    EXPECT_EQ(hooked(2, 2, 3, 4, 5, 6, 7, 8), 87'654'322);
  }
}

}  // namespace
}  // namespace opscope
