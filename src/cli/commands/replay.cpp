#include <fmt/format.h>
#include <opscope/opscope.h>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode/encoding.h"
#include "base/whole_file.h"
#include "bundle/files.h"
#include "bundle/values.h"
#include "cli/options/destinations.h"
#include "cli/options/reporting.h"
#include "cli/options/values.h"
#include "cli/output/replay_report.h"
#include "cli/output/terminal.h"
#include "flags/words.h"
#include "os/output_mark.h"
#include "os/process.h"
#include "tensor/raw_values.h"
#include "tensor/tensor_file.h"

namespace opscope::cli {
namespace {

using bundle::Bundle;

struct ReplayFlags {
  std::string folder;
  std::vector<std::string> inputs;
  std::vector<std::string> scalars;
  std::vector<std::string> local_sizes;
  std::string order;
  std::string finish = "end";
  std::string output_buffer;
  std::string output_path;
  std::string type = "f32";
  std::string tolerance;
  bool no_check = false;
  std::string repeat = "5";
  std::string device;
  std::string annotation;
  std::string format = "text";
};

std::pair<std::string, std::string> split_assignment(std::string_view option, const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0)
    throw base::usage_error(fmt::format("{} takes NAME=VALUE, not '{}'", option, text));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

void override_steps(const ReplayFlags& flags, Bundle& bundle) {
  for (const std::string& text : flags.scalars) {
    const auto [name, value] = split_assignment("--scalar", text);
    for (bundle::Argument* argument : bundle.find_values(name)) set_value(*argument, value);
  }
  for (const std::string& text : flags.local_sizes) {
    const auto [name, value] = split_assignment("--local", text);
    for (bundle::Step* step : bundle.find_launches(name)) {
      step->local.clear();
      if (value == "auto") continue;
      for (const std::string& size : base::split(value, 'x')) step->local.push_back(parse_count("--local", size));
    }
  }
  check(bundle);
}

std::vector<size_t> chosen_order(const std::string& order, const Bundle& bundle) {
  if (order.empty()) return bundle.order_of({});
  return bundle.order_of(bundle.schedules.contains(order) ? bundle.schedules.at(order) : base::split(order, ','));
}

// In the width that fills the memory, if there is one.
std::string as_filling(const tensor::Tensor& numbers, uint64_t memory_bytes) {
  const size_t width = memory_bytes / std::max<size_t>(numbers.values.size(), 1);
  if (!numbers.holds_integers)
    return tensor::to_raw(std::vector<float>(numbers.values.begin(), numbers.values.end()), width == 2);
  std::string bytes;
  for (const double value : numbers.values) {
    const auto integer = static_cast<int64_t>(std::clamp(value, -9e18, 9e18));
    bytes.append(reinterpret_cast<const char*>(&integer), width <= 8 && std::has_single_bit(width) ? width : 4);
  }
  return bytes;
}

std::string input_bytes(const std::string& path, const bundle::Memory& memory) {
  std::string bytes = base::read_whole_file(path, 4 * memory.bytes + (1 << 16));
  if (tensor::is_npy(bytes)) {
    bytes = as_filling(tensor::parse_npy(bytes), memory.bytes);
  } else if (tensor::is_ggml_tensor(bytes)) {
    bytes = as_filling(tensor::parse_ggml_tensor(bytes), memory.bytes);
  }
  if (bytes.size() != memory.bytes)
    throw base::usage_error(
        fmt::format("{} gives {} bytes, but '{}' has {}", path, bytes.size(), memory.id, memory.bytes));
  return bytes;
}

std::string output_bytes(const ReplayFlags& flags, const bundle::Memory& memory, const std::string& bytes) {
  const bool is_npy = flags.output_path.ends_with(".npy");
  if (!is_npy && !flags.output_path.ends_with(".tensor")) return bytes;
  const std::vector<float> values = tensor::from_raw(bytes, flags.type == "f16");
  const tensor::Tensor numbers{memory.id, {static_cast<int64_t>(values.size())}, {values.begin(), values.end()}};
  return is_npy ? tensor::to_npy(numbers) : tensor::to_ggml_tensor(numbers);
}

std::optional<os::Destination> destination_of(const ReplayFlags& flags, const Bundle& bundle) {
  if (flags.output_path.empty()) return std::nullopt;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(bundle.folder)) {
    if (!os::is_output_of_kind(entry.path().string(), base::output::kReplayedMemory))
      outputs().add_input(entry.path().string());
  }
  return side_output("-o", flags.output_path, base::output::kReplayedMemory);
}

int annotate_bundle(const ReplayFlags& flags, Bundle& bundle) {
  if (!flags.inputs.empty() || !flags.scalars.empty() || !flags.local_sizes.empty() || !flags.order.empty() ||
      !flags.output_buffer.empty() || !flags.output_path.empty())
    throw base::usage_error("--annotate runs nothing; give the other options to a replay of their own");
  try {
    annotate(bundle, base::to_utf8(base::read_whole_file(flags.annotation, bundle::kMaxTextBytes)));
  } catch (const base::Error& error) {
    throw error.within("cannot use " + flags.annotation);
  }
  save_manifest(bundle);
  warn_if_no_attention(bundle);
  tell(fmt::format("added {} to the manifest of {}", flags.annotation, flags.folder));
  return kSuccess;
}

// The first run builds the kernels, and is the one whose results count.
void play(const ReplayFlags& flags, const Bundle& bundle, Replayed& result) {
  const uint32_t repeat = parse_count("--repeat", flags.repeat);
  if (repeat < 1 || repeat > 10'000) throw base::usage_error("--repeat takes a number from 1 to 10000");
  std::map<const bundle::Memory*, std::string> inputs;
  for (const std::string& text : flags.inputs) {
    const auto [id, path] = split_assignment("--input", text);
    const bundle::Memory& memory = bundle.find_storage(id, "--input");
    inputs[&memory] = input_bytes(path, memory);
  }
  const std::string& output_id = flags.output_buffer.empty() ? bundle.output : flags.output_buffer;
  if (output_id.empty() && !flags.output_path.empty())
    throw base::usage_error("the bundle has no output; name a memory with --output-buffer");
  const bundle::Memory* output = output_id.empty() ? nullptr : &bundle.find_storage(output_id, "--output-buffer");

  const std::optional<os::Destination> destination = destination_of(flags, bundle);
  bundle::Player player(bundle, flags.device);
  result.device = player.device_name();
  for (const auto& [memory, bytes] : inputs) player.set_input(*memory, bytes);
  const bundle::Finish finish = flags.finish == "each"  ? bundle::Finish::kEachStep
                                : flags.finish == "end" ? bundle::Finish::kAtEnd
                                                        : bundle::Finish::kNever;
  // On a driver for the CPU, kernels run in this process.
  os::explain_crashes("opscope: a kernel or its driver crashed; check the sizes and scalars that it was given\n",
                      kBadUsage);
  player.reset();
  player.run(result.order, finish);
  if (destination && output) destination->write(output_bytes(flags, *output, player.read(*output)));
  for (const bundle::Memory& memory : bundle.memory) {
    if (!memory.parent.empty() || !result.why_unchecked.empty() || (!flags.output_buffer.empty() && &memory != output))
      continue;
    result.add_check(memory, read_data(bundle, memory.expected ? memory.expected : memory.initial, memory),
                     player.read(memory));
  }
  for (uint32_t run = 0; run < repeat; ++run) {
    player.reset();
    OPSCOPE_PHASE("replay");
    const auto start = std::chrono::steady_clock::now();
    result.step_ns.push_back(player.run(result.order, finish));
    result.wall_ns.push_back(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
  }
}

int replay_bundle(const ReplayFlags& flags) {
  Bundle bundle = bundle::load(flags.folder, base::to_utf8);
  if (!flags.annotation.empty()) return annotate_bundle(flags, bundle);
  override_steps(flags, bundle);
  Replayed result;
  result.order = chosen_order(flags.order, bundle);
  result.is_half = flags.type == "f16";
  if (!flags.tolerance.empty()) result.tolerance = parse_percentage("--tolerance", flags.tolerance);
  result.why_unchecked = flags.no_check ? "of --no-check" : flags.inputs.empty() ? "" : "--input changes them";
  play(flags, bundle, result);
  print(stdout, render(replay_report(bundle, result), flags.format, stdout));
  if (result.has_failed()) tell("the results differ from the captured ones");
  return result.has_failed() ? kThresholdFailed : kSuccess;
}

}  // namespace

Command replay_command() {
  static ReplayFlags flags;
  return {"replay",
          "Run a bundle of OpenCL kernels again, time them and check their results. A bundle is code: trust its source",
          "BUNDLE [OPTIONS]",
          {{"BUNDLE", "", "A folder from `opscope run --capture-kernels`", &flags.folder, {}, true},
           {"--input", "MEMORY=FILE", "Start this memory with a .npy, a .tensor or raw bytes", &flags.inputs},
           {"--scalar", "[STEP.]NAME=N", "Give this argument, by its name or position, another value", &flags.scalars},
           {"--local", "STEP=SIZES", "Give a launch another work-group size, such as 8x4 or auto", &flags.local_sizes},
           {"--order", "STEPS", "Run these steps, with commas between; or a schedule of the manifest", &flags.order},
           {"--finish", "WHEN", "When to call clFinish", &flags.finish, {"end", "each", "never"}},
           {"--output-buffer", "MEMORY", "Check and save only this memory", &flags.output_buffer},
           output_option("-o,--output", "FILE", "Save the output as .npy, .tensor or raw bytes", &flags.output_path),
           {"--type", "TYPE", "What the memories hold, for errors and for -o", &flags.type, {"f32", "f16"}},
           {"--tolerance", "PERCENT", "Accept this relative error, rather than only the same bits", &flags.tolerance},
           {"--no-check", "", "Do not compare the results with the captured ones", &flags.no_check},
           {"--repeat", "N", "Time this many runs after the first; 5 by default", &flags.repeat},
           {"--device", "NAME", "Use the device whose name contains this", &flags.device},
           {"--annotate", "FILE", "Only add this JSON's attention, schedules and output to the manifest",
            &flags.annotation},
           format_option(flags.format)},
          {{"opscope replay attention.bundle", "Does it give the same bits here, and how fast?"},
           {"opscope tune --objective replay --try --local=score=auto,score=16x4x1 -- opscope replay attention.bundle",
            "Search a work-group size"}},
          [] { return replay_bundle(flags); }};
}

}  // namespace opscope::cli
