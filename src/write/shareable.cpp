#include "write/shareable.h"

#include <functional>
#include <set>

#include "tensor/half.h"

namespace opscope::write {
namespace {

void forget_range(model::Values& values) {
  values.least = INFINITY;
  values.most = -INFINITY;
}

// All that is kept of a peak is whether it overflows fp16, and by what power of two.
void blur(double& peak) { peak = peak > tensor::kLargestHalf ? std::exp2(std::ceil(std::log2(peak))) : 0; }

void forget_values(model::Trace& trace) {
  model::Experiments& found = trace.experiments;
  for (model::MeasuredNode& node : found.nodes) {
    forget_range(node.values);
    blur(node.largest_activation);
    blur(node.largest_result);
  }
  for (model::RoutedWeight& weight : found.weights) {
    blur(weight.largest_activation);
    blur(weight.largest_result);
  }
  for (model::NodeResult& result : found.early_results) forget_range(result.values);
  if (found.first_fault) forget_range(found.first_fault->values);
  for (model::FaultInput& input : found.fault_inputs) {
    if (input.values) forget_range(*input.values);
  }
  if (found.nodes.empty() && found.weights.empty()) return;
  std::erase_if(trace.run.caveats, [](const model::Caveat& note) { return note.id == "reveals-text"; });
  trace.run.add_note(
      "values-left-out",
      "The tensors' ranges are left out, since they reveal the run's text. `opscope report` shows them.");
}

// Two frames in `a/__init__.py` and `b/__init__.py` must not become one, so the second gets " #2".
void rewrite_keeping_apart(model::Strings& strings, const std::function<std::string(const std::string&)>& clean) {
  std::unordered_map<std::string, int> uses;
  strings.rewrite([&](const std::string& text) {
    std::string cleaned = clean(text);
    const int number = ++uses[cleaned];
    return number == 1 ? cleaned : cleaned + " #" + std::to_string(number);
  });
}

}  // namespace

void make_shareable(model::Trace& trace, const privacy::Identity& identity) {
  const auto clean_word = [&](std::string& word) { word = identity.scrub(privacy::without_folders(word)); };
  const auto cleaned_text = [&](const std::string& text) {
    return identity.scrub(privacy::without_folders_of_files(text));
  };
  model::Run& run = trace.run;
  std::ranges::for_each(run.command, clean_word);
  for (model::Process& process : run.processes) {
    std::ranges::for_each(process.command, clean_word);
    std::ranges::for_each(process.variables, clean_word);
  }
  for (model::Device& device : run.devices) {
    if (device.backend.starts_with("RPC")) device.description = "RPC server";
    device.backend = cleaned_text(device.backend);
  }
  for (model::Caveat& caveat : run.caveats) caveat.text = cleaned_text(caveat.text);
  for (model::PhaseTotal& phase : trace.phase_totals) phase.settings = cleaned_text(phase.settings);
  for (model::ServerLog& log : trace.server_logs) log.model = cleaned_text(log.model);
  for (model::DraftTotal& drafts : trace.draft_totals) drafts.model = cleaned_text(drafts.model);
  if (run.description) {
    run.description->title = cleaned_text(run.description->title);
    run.description->setup = cleaned_text(run.description->setup);
    for (auto& [name, value] : run.description->settings) value = cleaned_text(value);
  }
  for (model::Context& context : trace.contexts) context.model = cleaned_text(context.model);
  for (model::SavedFile& file : trace.experiments.files) clean_word(file.path);
  std::set<std::string> track_names;
  for (const model::Track& track : trace.tracks) track_names.insert(trace.strings[track.name]);
  rewrite_keeping_apart(trace.strings, [&](const std::string& text) {
    return cleaned_text(track_names.contains(text) ? privacy::without_folders_of_words(text) : text);
  });
  forget_values(trace);
}

}  // namespace opscope::write
