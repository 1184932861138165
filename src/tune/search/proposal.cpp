#include "tune/search/proposal.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"

namespace opscope::tune {
namespace {

// The number after the `=` that follows `label`, as in llama.cpp's `n_layer   = 32`; 0 if there is none.
int logged_number(const std::string& log, const std::string& label) {
  const size_t equals = log.find('=', log.find(label));
  return equals == std::string::npos ? 0 : static_cast<int>(std::strtol(log.c_str() + equals + 1, nullptr, 10));
}

// A slot for every client, for half and for a quarter of them. At a rate, their number is not known.
std::set<int> slot_counts_for(const flags::Load& load) {
  constexpr int kMostSlots = 256;
  constexpr int kUsualClients = 16;
  const int clients = load.clients > 0 ? std::min(static_cast<int>(load.clients), kMostSlots) : kUsualClients;
  return {std::max(clients / 4, 1), std::max(clients / 2, 1), clients};
}

class Proposer {
 public:
  Proposer(const flags::Launch& launch, Target& target, const flags::Registry& registry)
      : launch_(launch), target_(target), registry_(registry), help_(ask_program({"--help"})) {}

  void add_threads(const char* name) {
    // nproc would give OpenMP's setting in place of the cores.
    const std::string answer = target_.ask({{"nproc"}, {}, {"OMP_NUM_THREADS", "OMP_THREAD_LIMIT"}});
    const int cores = std::max(static_cast<int>(flags::to_number(last_line(answer)).value_or(4)), 1);
    add(name, {std::max(cores / 4, 1), std::max(cores / 2, 1), std::max(cores * 3 / 4, 1), cores});
  }

  void add_llama(const std::string& objective, const LlamaBench* bench, bool is_bench) {
    if (ask_program({"--list-devices"}).find(" MiB") != std::string::npos) add_offloading(bench);
    // A server's prompts have threads of their own, so tuning those leaves generation as it was.
    add_threads(objective == "prefill" && given("-tb") ? "-tb" : "-t");
    if (objective != "decode") {
      add("-ub", {64, 128, 256, 512, 1024});
      if (number("-b").value_or(2048) < 1024) add("-b", {2048});
    }
    add_flash_attention(is_bench);
  }

  void add_llama_server(const flags::Load& load) {
    const bool has_gpu = ask_program({"--list-devices"}).find(" MiB") != std::string::npos;
    if (has_gpu && number("-ngl")) add("-ngl", {999});
    if (load.clients != 1) add("-np", slot_counts_for(load));
    if (has_gpu) add_as_is("--backend-sampling", "");
    if (!has_gpu || number("-ngl")) add_threads("-t");
    if (load.clients != 1) add_as_is("--kv-unified", "");
    add("-ub", {128, 512, 1024});
    add("-b", {128, 512, 2048});
    add_flash_attention(false);
  }

  void add_stable_diffusion() {
    add_threads("--threads");
    for (const char* name : {"--diffusion-fa", "--diffusion-conv-direct", "--vae-conv-direct", "--vae-tiling"})
      add_as_is(name, "");
    add_as_is("--vae-tile-size", "=16x16,32x32,64x64");
    add_as_is("--vae-tile-overlap", "=0.125,0.25,0.5");
  }

  void add_whisper() {
    add_threads("-t");
    add_as_is(help_.find("--no-flash-attn") != std::string::npos && !given("-fa") ? "--no-flash-attn" : "--flash-attn",
              "");
  }

  flags::Words specs;

 private:
  void add_flash_attention(bool is_bench) {
    const size_t line = std::min(help_.find("--flash-attn"), help_.size());
    const bool takes_words = help_.find("auto", line) < help_.find('\n', line);
    add_as_is("-fa", takes_words ? "=on,off" : is_bench ? "=0,1" : "=,unset");
  }

  std::string ask_program(const flags::Words& arguments) const {
    flags::Launch asking = launch_;
    asking.command = flags::head_of(launch_.command, registry_);
    asking.command.insert(asking.command.end(), arguments.begin(), arguments.end());
    return target_.ask(asking);
  }

  std::optional<std::string> given(const char* name) const {
    return flags::switch_value(launch_.command, name, registry_);
  }
  std::optional<double> number(const char* name) const { return flags::to_number(given(name).value_or("")); }

  void add_as_is(const std::string& name, const std::string& values) {
    if (help_.find(name + ",") != std::string::npos || help_.find(name + " ") != std::string::npos)
      specs.push_back(name + values);
  }
  void add(const char* name, const std::set<int>& values) {
    add_as_is(name, fmt::format("={}", fmt::join(values, ",")));
  }

  // More on the GPU is faster until it no longer fits, so the values step from the command's own to everything.
  void add_offloading(const LlamaBench* bench) {
    flags::Launch probe = bench ? bench->translate(launch_, {"-p", "0", "-n", "1", "-r", "1"}, false) : launch_;
    probe.command.emplace_back("-v");
    const std::string log = target_.ask(probe);
    const int layers = logged_number(log, " n_layer ");
    if (layers == 0) return;
    const auto steps = [](int from, int to) {
      return std::set<int>{(3 * from + to) / 4, (from + to) / 2, (from + 3 * to) / 4, to};
    };
    const int on_gpu = static_cast<int>(number("-ngl").value_or(-1));
    if (on_gpu >= 0 && on_gpu <= layers) add("-ngl", steps(on_gpu, layers + 1));
    if (logged_number(log, " n_expert ") == 0 || given("-cmoe")) return;
    const int on_cpu = std::min(static_cast<int>(number("-ncmoe").value_or(0)), layers);
    if (on_cpu > 0 || (on_gpu >= 0 && on_gpu <= layers)) add("-ncmoe", steps(on_cpu > 0 ? on_cpu : layers, 0));
  }

  const flags::Launch& launch_;
  Target& target_;
  const flags::Registry& registry_;
  std::string help_;
};

}  // namespace

flags::Words propose(const flags::Launch& launch, const std::string& objective, const flags::Load& load, Target& target,
                     const LlamaBench* bench, const flags::Registry& registry) {
  const std::string program = flags::tool_of(launch.command, registry);
  const bool is_diffusion = program == "sd" || program.starts_with("sd-");
  if (load.is_given() && program == "ollama")
    return {fmt::format("OLLAMA_NUM_PARALLEL={}", fmt::join(slot_counts_for(load), ",")), "OLLAMA_FLASH_ATTENTION=0,1"};
  if (is_diffusion || program.starts_with("llama-") || program.starts_with("whisper-")) {
    Proposer proposer(launch, target, registry);
    if (is_diffusion) proposer.add_stable_diffusion();
    if (load.is_given()) proposer.add_llama_server(load);
    if (program.starts_with("llama-") && !load.is_given())
      proposer.add_llama(objective, bench, program == "llama-bench");
    if (program.starts_with("whisper-")) proposer.add_whisper();
    if (!proposer.specs.empty()) return proposer.specs;
  }
  throw base::usage_error(
      fmt::format("there is no list of flags for {}; give one, as in --try -t=2,4 --try NAME=1,unset", program));
}

}  // namespace opscope::tune
