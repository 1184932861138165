#include "cli/options/change_flags.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "base/whole_file.h"
#include "cli/options/roofs.h"
#include "cli/options/values.h"
#include "library/open.h"
#include "read/capture/capture_reader.h"

namespace opscope::cli {
namespace {

constexpr uint32_t kMostDepth = 1 << 24;
constexpr uint32_t kMostBatchTokens = 1 << 16;
constexpr uint32_t kMostSlots = 256;  // llama.cpp's own limit
constexpr uint32_t kMostDraftTokens = 64;
constexpr uint32_t kMostLayers = 9999;

std::optional<int64_t> count_from(std::string_view option, const std::string& text, uint32_t least, uint32_t most) {
  if (text.empty()) return std::nullopt;
  const uint32_t count = parse_count(option, text, most);
  if (count < least) throw base::usage_error(fmt::format("{} must be at least {}", option, least));
  return count;
}

std::vector<int> shares_from(std::string text) {
  std::vector<int> shares;
  if (text.empty()) return shares;
  std::ranges::replace(text, '/', ',');
  for (const std::string& share : base::split(text, ','))
    shares.push_back(static_cast<int>(parse_count("--split", share, kMostLayers)));
  if (std::ranges::none_of(shares, [](int share) { return share > 0; }))
    throw base::usage_error("--split gives each device's share of the layers, as in --split 3,1");
  return shares;
}

analyze::OtherHardware hardware_of_datasheet(const std::string& figures) {
  analyze::OtherHardware hardware{figures, {}, {}, true};
  for (const std::string& figure : base::split(figures, ',')) {
    if (figure.starts_with("size=")) {
      hardware.gpu_memory_bytes = parse_bytes("--device's size", figure.substr(figure.find('=') + 1));
    } else if (const std::optional<model::Roof> roof = model::parse_roof("GPU:" + figure)) {
      hardware.roofs.push_back(*roof);
    }
  }
  if (std::ranges::count(hardware.roofs, model::roof::kMemory, &model::Roof::kind) == 0 ||
      hardware.roofs.size() + (hardware.gpu_memory_bytes ? 1 : 0) != base::split(figures, ',').size()) {
    throw base::usage_error(
        fmt::format("--device takes a capture, the file that `opscope peak` keeps, or a datasheet's GB/s and GFLOP/s, "
                    "as in memory=1008,f32=82600,f16=165000,size=24GB; '{}' is none of these",
                    figures));
  }
  return hardware;
}

analyze::OtherHardware hardware_of_capture(const std::string& path) {
  const model::Run run = library::sum_up(library::open(path), {.ops = false}).catalog.run;
  if (run.roofs.empty())
    throw base::usage_error(path + " has no roofs; run `opscope peak` on its machine, and name the file that it keeps");
  analyze::OtherHardware hardware{path, run.roofs, {}, false};
  for (const model::Device& device : run.devices) {
    if (!hardware.gpu_memory_bytes && device.backend != "CPU" && device.total_bytes > 0)
      hardware.gpu_memory_bytes = device.total_bytes;
  }
  return hardware;
}

analyze::OtherHardware hardware_from(const std::string& argument) {
  constexpr size_t kHeadBytes = 64;
  if (std::error_code ignored; !std::filesystem::exists(argument, ignored)) return hardware_of_datasheet(argument);
  const std::string head = base::read_start_of_file(argument, kHeadBytes);
  if (read::is_capture(std::vector<uint8_t>(head.begin(), head.end()))) return hardware_of_capture(argument);
  return {argument, roofs_from_argument(argument), {}, false};
}

}  // namespace

std::vector<Option> ChangeFlags::options() {
  return {
      {"--weights", "[NAME=]TYPE", "The weights' type, such as q4_0 or Q4_K_M; ffn_down=q8_0 for those so named",
       &weights_},
      {"--ctk", "TYPE", "The type of the KV cache's keys", &key_type_},
      {"--ctv", "TYPE", "The type of the KV cache's values", &value_type_},
      {"--depth", "N", "Tokens that are in the context already", &depth_},
      {"--slots", "N", "Sequences that are decoded at once", &slots_},
      {"--ubatch", "N", "Prompt tokens in one graph, as -ub", &microbatch_},
      {"--draft", "N", "The most tokens that a draft has", &draft_},
      {"--ngl", "N", "Layers on the GPU, as -ngl", &gpu_layers_},
      {"--n-cpu-moe", "N", "Layers whose experts stay on the CPU", &cpu_expert_layers_},
      {"--split", "A,B", "Each device's share of the layers, as -ts", &shares_},
      {"--device", "FILE", "Other hardware: its capture, its `peak` file, or figures such as memory=1008,f16=165000",
       &device_},
  };
}

analyze::Change ChangeFlags::parse() const {
  analyze::Change change;
  for (const std::string& rule : weights_) change.weights.push_back(analyze::WeightRule::parse(rule));
  if (!key_type_.empty()) change.key_type = &analyze::cache_type_named(key_type_);
  if (!value_type_.empty()) change.value_type = &analyze::cache_type_named(value_type_);
  change.depth = count_from("--depth", depth_, 0, kMostDepth);
  change.slots = count_from("--slots", slots_, 1, kMostSlots);
  change.microbatch_tokens = count_from("--ubatch", microbatch_, 1, kMostBatchTokens);
  change.draft_tokens = count_from("--draft", draft_, 0, kMostDraftTokens);
  change.gpu_layers = count_from("--ngl", gpu_layers_, 0, kMostLayers);
  change.cpu_expert_layers = count_from("--n-cpu-moe", cpu_expert_layers_, 0, kMostLayers);
  change.shares = shares_from(shares_);
  if (!device_.empty()) change.hardware = hardware_from(device_);
  return change;
}

}  // namespace opscope::cli
