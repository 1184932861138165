#include "tune/request.h"

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "flags/gpu_request.h"
#include "tune/load/load_runner.h"
#include "tune/run/llama_bench.h"

namespace opscope::tune {

TuneRequest with_defaults(TuneRequest request, const flags::Registry& registry) {
  constexpr double kDefaultPsnr = 35;
  const auto given = [&](const char* name) { return flags::switch_value(request.launch.command, name, registry); };
  const std::string program = flags::tool_of(request.launch.command, registry);
  const bool is_diffusion = program == "sd" || program.starts_with("sd-");
  complete_load(request.gate, request.objective, request.launch, !request.settings.prefix.empty(), registry);
  const bool has_load = request.gate.load.is_given();
  if (has_load && request.compares_text)
    throw base::usage_error(
        "--compare-text does not go with a load: a request's text depends on which others share its batches");
  // At a given rate, the throughput is whatever the clients ask for.
  if (has_load && request.objective.empty())
    request.objective = request.gate.load.rate > 0 ? "first_token" : "throughput";
  if (request.objective.empty()) {
    const bool generates = waits_for_input(program) || base::is_among(program, {"llama-bench", "llama-completion"});
    request.objective = is_diffusion         ? "generate_image"
                        : !generates         ? "wall"
                        : given("-n") == "0" ? "prefill"
                                             : "decode";
  }
  if (request.objective == "peak_memory" || flags::is_error_metric(request.objective))
    throw base::usage_error("--objective is decode, prefill, wall or a phase; give " + request.objective +
                            " a limit instead");
  flags::GateSpec& gate = request.gate;
  gate.needs_gpu |= flags::gpu_request_of(request.launch) == flags::GpuRequest::kAsks;
  if (is_diffusion && gate.output.empty()) {
    gate.output = given("-o").value_or(given("--output").value_or("output.png"));
    if (!gate.output.ends_with(".png") || gate.output.find('%') != std::string::npos) gate.output.clear();
  }
  if (gate.output.empty() && (gate.limits_error() || !gate.reference.empty()))
    throw base::usage_error("name the file that the program writes with --check");
  // The numbers in a text are as a rule counts and answers, which are right or wrong.
  const bool is_measured =
      base::is_among(std::filesystem::path(gate.output).extension().string(), {".png", ".npy", ".tensor"});
  if (!gate.output.empty() && !gate.limits_error())
    gate.set(is_measured ? flags::Limit{"psnr", false, kDefaultPsnr} : flags::Limit{"max", true, 0});
  if (waits_for_input(program) && gate.bench.empty() && !has_load) {
    gate.bench = {"-p", request.objective == "decode" ? "0" : "1024",
                  "-n", request.objective == "prefill" ? "0" : "64",
                  "-r", "1"};
  }
  if (!waits_for_input(program) && !gate.bench.empty())
    throw base::usage_error("--bench goes with a llama-cli or llama-server command");
  return request;
}

}  // namespace opscope::tune
