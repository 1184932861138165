#include "cli/options/experiment_flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/unicode/encoding.h"
#include "bundle/bundle.h"
#include "bundle/files.h"
#include "bundle/selector.h"
#include "capture/settings.h"
#include "cli/output/replay_report.h"
#include "cli/output/terminal.h"
#include "os/files.h"
#include "os/outputs.h"

namespace opscope::cli {
namespace {

// The recorder makes it once it has something to save. Nothing that exists is ever replaced.
std::string unused_folder(std::string_view option, const std::string& chosen, const std::string& stem,
                          const std::string& suffix) {
  namespace fs = std::filesystem;
  const auto is_unused = [&](const std::string& candidate) { return !fs::exists(candidate + suffix); };
  fs::path folder = chosen.empty() ? os::first_free_stem(stem, is_unused) + suffix : chosen;
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder)))
    throw base::usage_error(fmt::format("{} is not an empty folder; name another with {}", chosen, option));
  fs::path existing = folder = fs::absolute(folder);
  while (!fs::exists(existing)) existing = existing.parent_path();
  if (!os::can_create_files_in(existing))
    throw base::usage_error(fmt::format("cannot create {}; name another folder with {}", folder.string(), option));
  return folder.string();
}

// See `bundle::texts_converted_into`. The folder is made only if a text needs it.
bundle::Bundle load_for_recorder(const std::string& path, std::optional<os::TemporaryDirectory>& converted_texts) {
  bundle::Bundle bundle = bundle::load(path, [&](std::string_view bytes) {
    std::string text = base::to_utf8(bytes);
    if (text == bytes) return text;
    if (!converted_texts) converted_texts.emplace();
    const std::string copy = converted_texts->path() + "/" + bundle::checksum_of(bytes);
    if (!std::filesystem::exists(copy)) os::create_private_file(copy, text);
    return text;
  });
  for (const bundle::Program& program : bundle.programs) {
    if (program.source) bundle::read_source(bundle, program);
  }
  return bundle;
}

}  // namespace

std::vector<Option> ExperimentFlags::options() {
  return {
      {"--numerics", "", "Experiment: measure every tensor's range, and find the first NaN or Inf", &numerics_},
      {"--dump", "SELECTOR", "With --numerics, save the tensors of these names, ops or weights; * and ? match any",
       &dump_},
      output_option("--dump-to", "FOLDER", "Where to save them; by default PROGRAM.dump", &dump_folder_),
      {"--dump-format", "FORMAT", "Their form", &dump_format_, {"tensor", "npy"}},
      {"--q4-routes", "", "Experiment: compute 4-bit products in a phone GPU's precisions, and find which overflow",
       &routes_},
      {"--capture-kernels", "SELECTOR",
       "Experiment: save OpenCL launches as a bundle: NAME, FIRST..LAST or FIRST+COUNT", &kernels_},
      output_option("--bundle", "FOLDER", "Where to save it; by default PROGRAM.bundle", &bundle_),
      {"--replay", "BUNDLE", "Experiment: with GGML_OPENCL_REPLAY_FA=1, have this bundle's code compute attention",
       &replay_},
      {"--replay-check", "", "Also compute that attention with ggml, and report the error", &check_replay_},
  };
}

std::vector<std::string> ExperimentFlags::variable_prefixes() const {
  std::vector<std::string> prefixes;
  if (routes_) prefixes.emplace_back("SD_OCL_Q4_GEMM_");
  if (!replay_.empty()) prefixes.insert(prefixes.end(), {"GGML_OPENCL_REPLAY_", "GGML_OPENCL_MLDRIFT"});
  return prefixes;
}

void ExperimentFlags::apply(launch::RecordingRequest& request) {
  const auto require = [](bool is_given, bool has_its_flag, std::string_view message) {
    if (is_given && !has_its_flag) throw base::usage_error(std::string(message));
  };
  require(!dump_folder_.empty() || !dump_format_.empty(), !dump_.empty(), "--dump-to and --dump-format need --dump");
  require(!bundle_.empty(), !kernels_.empty(),
          "--bundle needs --capture-kernels; to use a bundle, give it to --replay");
  require(check_replay_, !replay_.empty(), "--replay-check needs --replay");

  auto& variables = request.child.variables;
  const auto ask = [&](const char* experiment, const char* variable, const std::string& value) {
    request.experiments.emplace_back(experiment);
    variables[variable] = value;
  };
  const std::string program = std::filesystem::path(request.child.command.at(0)).filename().string();
  if (numerics_ || !dump_.empty()) ask("numerics", capture::kNumericsVariable, "1");
  if (!dump_.empty()) {
    ask("dump", capture::kDumpVariable, fmt::format("{}", fmt::join(dump_, ",")));
    request.variables.push_back(fmt::format("{}={}", capture::kDumpVariable, variables[capture::kDumpVariable]));
    variables[capture::kDumpFolderVariable] = unused_folder("--dump-to", dump_folder_, program, ".dump");
    variables[capture::kDumpFormatVariable] = dump_format_.empty() ? "tensor" : dump_format_;
  }
  if (routes_) ask("q4-routes", capture::kRoutesVariable, "1");
  if (!kernels_.empty()) {
    [[maybe_unused]] const bundle::Selector well_formed(kernels_);
    ask("capture-kernels", capture::kKernelsVariable, kernels_);
    variables[capture::kBundleVariable] = bundle_ = unused_folder("--bundle", bundle_, program, ".bundle");
    bundle_folder_was_there_ = std::filesystem::exists(bundle_);
  }
  if (!replay_.empty()) {
    const bundle::Bundle bundle = load_for_recorder(replay_, converted_texts_);
    variables[capture::kReplayTextsVariable] = converted_texts_ ? converted_texts_->path() : "";
    if (!bundle.attention) {
      throw base::usage_error(
          fmt::format("the manifest of {} does not say which memories hold q, k and v; add its "
                      "\"attention\" with `opscope replay BUNDLE --annotate FILE`",
                      replay_));
    }
    warn_if_no_attention(bundle);
    ask("replay", capture::kReplayVariable, std::filesystem::absolute(bundle.folder).string());
    if (check_replay_) variables[capture::kReplayCheckVariable] = "1";
  }
  require(variables.contains(capture::kGpuModeVariable) || variables.contains(capture::kStepVariable),
          request.experiments.empty(), "an experiment times no ops, so --gpu and --step need a run of their own");
  require(request.delay_ns > 0 || request.duration_ns || request.keep_ns, request.experiments.empty(),
          "an experiment must see the whole run, so it takes no --delay, --duration or --keep-last");
}

void ExperimentFlags::tell_what_is_revealed() const {
  if (measures_values()) {
    tell(fmt::format(
        "the capture {} will hold tensors' values, which reveal the prompt and the generated text to anyone who has "
        "the model, so only you can read {}",
        dump_.empty() ? "of this run" : "and the dump", dump_.empty() ? "it" : "them"));
  }
  if (!kernels_.empty())
    tell(
        "the bundle will hold the program's data, which may reveal its weights, input and output, so only you can read "
        "it");
}

void ExperimentFlags::clean_up() {
  converted_texts_.reset();
  const std::filesystem::path folder = bundle_;
  std::error_code ignored;
  if (kernels_.empty() || !std::filesystem::remove(folder / bundle::kUnfinishedMarkName, ignored) ||
      std::filesystem::exists(folder / bundle::kManifestName, ignored))
    return;
  for (const char* part : bundle::kSubfolders) std::filesystem::remove_all(folder / part, ignored);
  if (!bundle_folder_was_there_) std::filesystem::remove(folder, ignored);
}

}  // namespace opscope::cli
