// What may be stored of a command, quoted of a log, and passed on in a page.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <map>

#include "base/text.h"
#include "flags/settings_table.h"
#include "os/output_file.h"
#include "privacy/anonymous.h"
#include "privacy/quoting.h"
#include "privacy/redact.h"
#include "property.h"

namespace opscope::privacy {
namespace {

std::string stored_form(const std::string& command, const Redactor& redactor = Redactor()) {
  return fmt::format("{}", fmt::join(redactor.command(base::split(command, ' ')), " "));
}

TEST(ShippedSettings, AreThoseOfTheRegistries) {
  const std::string table = flags::shipped_settings_table();
  if (std::getenv("OPSCOPE_UPDATE_GOLDEN")) {
    return os::rewrite_file(
        OPSCOPE_SOURCES "/privacy/shipped_settings.inc",
        "// Made from src/flags/registries by `OPSCOPE_UPDATE_GOLDEN=1 build/unit_tests`.\nR\"table(" + table +
            ")table\"\n");
  }
  EXPECT_TRUE(table == shipped_settings_table()) << "run `OPSCOPE_UPDATE_GOLDEN=1 build/unit_tests`, and build again";
}

TEST(Redaction, KeepsWhatExplainsARun) {
  for (const char* command : {
           "/opt/llama-bench -m /models/a.gguf -p 512,2048 --n-prompt 7000 -n 0 -r 2",
           "taskset -c 0-3 llama-bench -p 4096",
           "llama bench -p 4096",
           "env GGML_CUDA_GRAPH_OPT=1 sd-cli -H 1024",
           "llama-cli -n -1 -ot blk\\..*_exps=CPU --verbose-prompt -t 4 --ctx-size=32768 -fa --unheard-of 0.95",
           "llama-simple -m a.gguf -n 8",
           "ollama runner --model /blobs/sha256-0123abcd",
           "python3 serve.py",
       }) {
    EXPECT_EQ(stored_form(command), command);
  }
  EXPECT_EQ(Redactor().variable("LLAMA_ARG_CTX_SIZE=8192"), "LLAMA_ARG_CTX_SIZE=8192");
}

TEST(Redaction, ReplacesEveryOtherWord) {
  for (const auto& [command, stored] : std::map<std::string, std::string>{
           {"llama-server --cache-prompt --api-key abc", "llama-server --cache-prompt --api-key <redacted>"},
           {"llama-cli -p 123 -t many", "llama-cli -p <redacted> -t <redacted>"},
           {"llama-cli -p -t 4", "llama-cli -p <redacted> 4"},
           {"llama-cli -m https://me:abc@example.com/m.gguf", "llama-cli -m <redacted>"},
           {"llama-cli --alias llama-private", "llama-cli --alias <redacted>"},
           {"renamed --api-key 123 --pin 1234 -pHunter", "renamed --api-key <redacted> --pin <redacted> <redacted>"},
           {"env DB_PASS=abc llama-simple -m a.gguf hello", "env DB_PASS=<redacted> llama-simple -m a.gguf <redacted>"},
           {"tool QUJDREVG= --key=abc", "tool <redacted> --key=<redacted>"},
       }) {
    EXPECT_EQ(stored_form(command), stored);
  }
  EXPECT_EQ(Redactor().variable("LLAMA_API_KEY=abc"), "LLAMA_API_KEY=<redacted>");
  EXPECT_FALSE(is_runtime_variable("AWS_SECRET_ACCESS_KEY=abc"));
}

TEST(Redaction, KnowsTheSettingsOfAUsersRegistry) {
  flags::Registry registry = flags::Registry::shipped();
  registry.add("[registry]\nprograms = ['engine']\n[flags]\n--mode = { values = ['fast'] }\n", "mine.toml");
  const Redactor redactor(flags::added_settings_table(registry));
  EXPECT_EQ(stored_form("engine --mode fast --mode abc", redactor), "engine --mode fast --mode <redacted>");
  EXPECT_EQ(stored_form("engine --mode fast"), "engine --mode <redacted>");
}

TEST(Redaction, NoPromptSurvivesWhateverItHolds) {
  expect_for_all([](const std::string& prompt, bool joined) {
    const Redactor redactor;
    const auto stored =
        joined ? redactor.command({"llama-cli", "--prompt=" + prompt}) : redactor.command({"llama-cli", "-p", prompt});
    RC_ASSERT(stored.back() == (joined ? "--prompt=" : "") + std::string(kRedacted));
  });
}

TEST(Quoting, LeavesAMessageAndTakesWhatIsPrivateOutOfIt) {
  for (const auto& [line, quoted] : std::map<std::string, std::string>{
           {"warning: no usable GPU found, --gpu-layers option will be ignored", ""},
           {"[WARN ] vae.cpp:7  - can't run 'blk.0.attn', falling back to CPU", ""},
           {"/srv/ada/ggml/ggml.c:12: GGML_ASSERT(n > 0) failed", "ggml.c:12: GGML_ASSERT(n > 0) failed"},
           {"Aborted ./sd-cli -p a red cat -t 4 --pass abc", "Aborted ./sd-cli -p <redacted> -t 4 --pass <redacted>"},
           {"prompt: \"a red cat\" at https://example.com/x in /srv/ada",
            "prompt: <redacted> at <redacted> in <redacted>"},
           {"bad key Zq7Kw2Xv9Tb4 or HF_TOKEN=abc", "bad key <redacted> or HF_TOKEN=<redacted>"},
           {"sent Bearer hunter2pass twice", "sent Bearer <redacted> twice"},
           {"no route to box.corp.example:50052 (10.1.2.3)", "no route to <redacted> <redacted>"},
           {"ggml 0.9.4 fails at llama.cpp:120", ""},
           {"cannot enter /home/jane doe/Acme Corp/x now", "cannot enter <redacted> now"},
       }) {
    EXPECT_EQ(quotable(line, 200), quoted.empty() ? line : quoted);
  }
  EXPECT_EQ(quotable("cannot say hello there", 200, {"hello"}), "cannot say <redacted> there");
}

TEST(Quoting, TakesAnyLineAndKeepsToItsLimit) {
  expect_for_all([](const std::vector<uint8_t>& picks, uint8_t max_bytes) {
    constexpr std::string_view kTelling = " \"'=-/\\:.pA1[(";
    std::string line;
    for (const uint8_t pick : picks) line += kTelling[pick % kTelling.size()];
    RC_ASSERT(quotable(line, max_bytes).size() <= size_t{max_bytes});
    RC_ASSERT(without_folders_of_files(line).size() <= line.size());
  });
}

TEST(Anonymity, DropsFoldersAndSparesNamesThatOnlyLookLikePaths) {
  EXPECT_EQ(without_folders("--lora=../ada/a.gguf,~/b.gguf"), "--lora=a.gguf,b.gguf");
  EXPECT_EQ(without_folders("/opt/ada/llama-cli"), "llama-cli");
  EXPECT_EQ(without_folders("3/1"), "3/1");
  EXPECT_EQ(without_folders_of_files("/srv/ada/net.py(40): forward, 3 GB/s"), "net.py(40): forward, 3 GB/s");
  EXPECT_EQ(without_folders_of_files("/encoder/layer.0/MatMul"), "/encoder/layer.0/MatMul");
}

TEST(Anonymity, MasksHomesAndTheHostAndNothingElse) {
  const Identity identity{"/srv/ada/", "gpu7.lab.example"};
  for (const auto& [text, masked] :
       std::map<std::string, std::string>{{"-m /srv/ada/m.gguf /srv/ada", "-m ~/m.gguf ~"},
                                          {"/srv/adam/m.gguf", "/srv/adam/m.gguf"},
                                          {"A=/home/bob/lib:/home/eve:/usr/lib", "A=~/lib:~:/usr/lib"},
                                          {"/Users/bob/m", "~/m"},
                                          {R"(d:\users\eve\m -I/srv/ada/x)", R"(~\m -I~/x)"},
                                          {"/mnt/c/Users/Carol Smith/m", "/mnt/c/Users/<user>/m"},
                                          {"/nfs/home/eve/m /old/srv/ada/m", "/nfs/home/<user>/m /old/srv/ada/m"},
                                          {R"(C:\Users\Bob Smith\m.gguf)", R"(~\m.gguf)"},
                                          {"gpu7.lab.example:50052 gpu7_run.json", "<host>:50052 <host>_run.json"},
                                          {"RPC0[10.0.0.5:50052] RPC[a]", "RPC0[<host>:50052] RPC[a]"},
                                          {"gpu70 egpu7", "gpu70 egpu7"}}) {
    EXPECT_EQ(identity.scrub(text), masked);
  }
  EXPECT_EQ((Identity{"/", "host"}.scrub("/usr/bin host host")), "/usr/bin <host> <host>");
  EXPECT_EQ(Identity().scrub("/usr/bin"), "/usr/bin");
  EXPECT_EQ((Identity{"", "vm"}.scrub("vm::run on vm")), "vm::run on <host>");
  EXPECT_EQ((Identity{"", "ollama.lab.example"}.scrub("ollama serve on ollama.lab.example")), "ollama serve on <host>");
  EXPECT_EQ(without_folders_of_words("w /opt/secret/x 3/1 /y"), "w x 3/1 y");
}

}  // namespace
}  // namespace opscope::privacy
