// libFuzzer's targets for the readers. OPSCOPE_FUZZ_TARGET picks one; see scripts/fuzz.sh.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "bundle/bundle.h"
#include "flags/services.h"
#include "flags/shell_syntax.h"
#include "read/logs/log_reader.h"
#include "read/reader.h"
#include "read/traces/traces.h"
#include "tensor/tensor_file.h"

namespace opscope::read {
namespace {

using Target = void (*)(std::string_view text);

// A capture is cut wherever it can be. Each piece is checked as it is decoded.
void whole_file(std::string_view text) {
  const model::Source source =
      open_bytes({reinterpret_cast<const uint8_t*>(text.data()), text.size()}, {.piece_bytes = 1});
  const model::PieceReader next = source.read({});
  for (bool is_last = false; !is_last;) is_last = next().decode(true)->is_last_piece;
}

template <void (*kRead)(Input&, Importer&), bool kCleans = false>
void parser(std::string_view text) {
  Input input = kCleans ? cleaned(Input::of(text)) : Input::of(text);
  Importer importer;
  kRead(input, importer);
  const model::Trace trace = importer.finish();
  model::check(trace);
  for (const auto* list : {&trace.spans, &trace.ops, &trace.kernel_runs}) {
    const auto is_outside = [&](const model::Span& span) {
      return span.start_ns < 0 || span.end_ns() > trace.run.wall_ns;
    };
    if (std::ranges::any_of(*list, is_outside)) throw base::own_bug("a span lies outside the run");
  }
}

template <MakeLogReader kMake>
void one_kind(Input& input, Importer& importer) {
  read_log_with(input, importer, std::array{kMake});
}

void manifest(std::string_view text) { bundle::parse_manifest(std::string(text)); }
void tensor_file(std::string_view text) {
  tensor::is_npy(text) ? tensor::parse_npy(text) : tensor::parse_ggml_tensor(text);
}
void script(std::string_view text) { flags::split_commands(text, flags::dialect_of(text)); }
void service(std::string_view text) { flags::services_in(text, "fuzz"); }

// `file` adds unpacking, decoding, detection, captures and event files. `logs` gives every line to all that follow it.
constexpr auto kTargets = std::to_array<std::pair<std::string_view, Target>>({
    {"file", whole_file},
    {"ggml-json", parser<read_ggml_json>},
    {"chrome", parser<read_chrome_trace>},
    {"logs", parser<read_log, true>},
#define LOG_READER(make) {#make, parser<one_kind<&(make)>>},
#include "read/logs/log_list.inc"
#undef LOG_READER
    {"manifest", manifest},
    {"tensor", tensor_file},
    {"script", script},
    {"service", service},
});

Target chosen_target() {
  const char* name = std::getenv("OPSCOPE_FUZZ_TARGET");
  for (const auto& [known, target] : kTargets) {
    if (name && known == name) return target;
  }
  std::fputs("Set OPSCOPE_FUZZ_TARGET to one of:\n", stderr);
  for (const auto& [known, target] : kTargets) std::fprintf(stderr, "  %s\n", std::string(known).c_str());
  std::exit(2);
}

}  // namespace
}  // namespace opscope::read

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const opscope::read::Target target = opscope::read::chosen_target();
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const opscope::base::Error& error) {
    if (error.kind() == opscope::base::ErrorKind::kBug) throw;
  } catch (const std::runtime_error&) {
    // A refusal is an answer. Any other exception is a fault, and ends the fuzzer.
    return 0;
  }
  return 0;
}
