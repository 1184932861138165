// libFuzzer's targets for the readers. OPSCOPE_FUZZ_TARGET picks one; see scripts/fuzz.sh.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "bundle/bundle.h"
#include "flags/shell_syntax.h"
#include "read/logs/log_reader.h"
#include "read/reader.h"
#include "read/traces/traces.h"
#include "tensor/tensor_file.h"

namespace opscope::read {
namespace {

using Target = model::Trace (*)(std::string_view text);

model::Trace whole_file(std::string_view text) {
  return read_bytes({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
}

template <void (*kRead)(Input&, Importer&), bool kCleans = false>
model::Trace parser(std::string_view text) {
  Input input = kCleans ? cleaned(Input::of(text)) : Input::of(text);
  Importer importer;
  kRead(input, importer);
  return importer.finish();
}

template <MakeLogReader kMake>
void one_kind(Input& input, Importer& importer) {
  read_log_with(input, importer, std::array{kMake});
}

// These three make no trace.
model::Trace manifest(std::string_view text) {
  bundle::parse_manifest(std::string(text));
  return {};
}
model::Trace tensor_file(std::string_view text) {
  tensor::is_npy(text) ? tensor::parse_npy(text) : tensor::parse_ggml_tensor(text);
  return {};
}
model::Trace script(std::string_view text) {
  flags::split_commands(text, flags::dialect_of(text));
  return {};
}

// `file` adds unpacking, decoding, detection, captures and event files. `logs` gives every line to all that follow it.
constexpr std::array<std::pair<std::string_view, Target>, 17> kTargets = {{
    {"file", whole_file},
    {"ggml-json", parser<read_ggml_json>},
    {"chrome", parser<read_chrome_trace>},
    {"logs", parser<read_log, true>},
    {"fallbacks", parser<one_kind<fallback_reader>>},
    {"llama-bench", parser<one_kind<llama_bench_reader>>},
    {"timing-lines", parser<one_kind<timing_lines_reader>>},
    {"diffusion", parser<one_kind<diffusion_reader>>},
    {"vulkan", parser<one_kind<vulkan_perf_reader>>},
    {"opencl", parser<one_kind<opencl_csv_reader>>},
    {"adreno", parser<one_kind<adreno_reader>>},
    {"hexagon", parser<one_kind<hexagon_reader>>},
    {"profiler-text", parser<one_kind<profiler_text_reader>>},
    {"folded", parser<one_kind<folded_reader>>},
    {"manifest", manifest},
    {"tensor", tensor_file},
    {"script", script},
}};

Target chosen_target() {
  const char* name = std::getenv("OPSCOPE_FUZZ_TARGET");
  for (const auto& [known, target] : kTargets) {
    if (name && known == name) return target;
  }
  std::fputs("Set OPSCOPE_FUZZ_TARGET to one of:\n", stderr);
  for (const auto& [known, target] : kTargets) std::fprintf(stderr, "  %s\n", std::string(known).c_str());
  std::exit(2);
}

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "broken invariant: %s\n", what);
  std::abort();
}

// What the analyses rely on without checking.
void check_import(const model::Trace& trace) {
  for (const auto* list : {&trace.spans, &trace.ops, &trace.kernel_runs}) {
    for (const model::Span& span : *list) {
      require(span.start_ns >= 0 && span.duration_ns >= 0 && span.end_ns() <= trace.run.wall_ns,
              "spans lie within the run");
      require(span.track < trace.tracks.size() && trace.tracks[span.track].process < trace.run.processes.size(),
              "spans have a track");
    }
  }
  for (size_t i = 0; i < trace.spans.size(); ++i)
    require(trace.spans[i].parent == model::kNone || trace.spans[i].parent < i, "parents come first");
  for (const model::Span& op : trace.ops) require(op.subject < trace.groups.size(), "ops have a group");
  for (const model::OpGroup& group : trace.groups) require(!group.nodes.empty(), "groups have a node");
  require(std::ranges::is_sorted(trace.kernel_runs, {}, &model::Span::parent), "kernels follow their ops");
  const model::Imported& imported = trace.imported;
  require(imported.nested_ns.empty() || imported.nested_ns.size() == trace.ops.size(), "each op has a nested time");
  for (size_t i = 0; i < imported.stages.size(); ++i) {
    const model::LoggedStage& stage = imported.stages[i];
    require(stage.total_ns >= 0 && (stage.parent == model::kNone || stage.parent < i), "stages form a tree");
  }
  for (const model::OpTally& tally : imported.tallies) require(tally.total_ns >= 0, "totals are not negative");
}

}  // namespace
}  // namespace opscope::read

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const opscope::read::Target target = opscope::read::chosen_target();
  try {
    const opscope::model::Trace trace = target({reinterpret_cast<const char*>(data), size});
    if (trace.imported) opscope::read::check_import(trace);
  } catch (const std::runtime_error&) {
    // A refusal is an answer. Any other exception is a fault, and ends the fuzzer.
    return 0;
  }
  return 0;
}
