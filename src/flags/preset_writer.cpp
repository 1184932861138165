#include "flags/preset_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "flags/toml.h"
#include "os/outputs.h"
#include "privacy/shapes.h"

namespace opscope::flags {
namespace {

class WordWriter {
 public:
  // `shown` is the word as it may be stored, and `name` is what to call it if it is private.
  std::string word(const std::string& text, const std::string& shown, const std::string& name) {
    if (shown == text) return toml_string(text);
    if ((shown.starts_with("~/") || shown.starts_with("~\\")) && text.ends_with(shown.substr(1)))
      return fmt::format("{{ home = {} }}", toml_string(shown.substr(2)));
    const std::string key = os::first_free_stem(name, [&](const std::string& candidate) {
      return private_values_.try_emplace(candidate, text).first->second == text;
    });
    return fmt::format("{{ private = {} }}", toml_string(key));
  }

  std::string list(const Words& words, const Words& shown) {
    Words items;
    for (size_t i = 0; i < words.size(); ++i) {
      const bool is_joined = shown[i].find('=') != std::string::npos;
      const std::string before = is_joined ? shown[i].substr(0, shown[i].find('=')) : i > 0 ? shown[i - 1] : "";
      const bool is_named = privacy::looks_like_option(before) || privacy::looks_like_variable_name(before);
      items.push_back(word(words[i], shown[i], is_named ? before.substr(before.find_first_not_of('-')) : "word"));
    }
    return fmt::format("[{}]", fmt::join(items, ", "));
  }

  bool is_private(const std::string& text) const {
    return std::ranges::any_of(private_values_, [&](const auto& entry) { return entry.second.ends_with(text); });
  }

  std::string private_values() const {
    std::string text;
    for (const auto& [name, value] : private_values_) text += name + " = " + toml_string(value) + "\n";
    return text.empty()
               ? ""
               : "# The prompts, keys and other private words of a preset. Keep this file out of a repository.\n" +
                     text;
  }

 private:
  std::map<std::string, std::string> private_values_;
};

std::string entry(std::string_view key, const std::string& value) {
  return value == "\"\"" || value == "[]" || value == "false" ? "" : fmt::format("{} = {}\n", key, value);
}

std::string gate_table(const GateSpec& gate, const Disclosure& disclosure, WordWriter& writer) {
  const bool hides_output = !gate.output.empty() && writer.is_private(gate.output);
  std::string text = "\n[gate]\n";
  text += entry("bench", writer.list(gate.bench, disclosure.arguments("llama-bench", gate.bench)));
  for (const auto& [key, value] : gate.load.entries()) {
    // A path is kept as a model's is. A served model's name is a word of the user's.
    const std::string shown = key == "requests" ? disclosure.value("llama-server", "--lora", value) : "";
    const bool is_text = key == "requests" || key == "served_model";
    text += entry(key, is_text ? writer.word(value, shown, std::string(key)) : value);
  }
  text += entry("output", writer.word(gate.output, hides_output ? "" : gate.output, "output"));
  text += entry("reference", toml_string(gate.reference));
  text += entry("needs_gpu", gate.needs_gpu ? "true" : "false");
  text += entry("allow_fallback", gate.allow_fallback ? "true" : "false");
  text += entry("allow_non_finite", gate.allow_non_finite ? "true" : "false");
  for (const Limit& limit : gate.limits) {
    const std::string key = is_variable_name(limit.metric) ? limit.metric : toml_string(limit.metric);
    const std::string amount = limit.amount();
    text += entry((limit.is_maximum ? "max." : "min.") + key, to_number(amount) ? amount : toml_string(amount));
  }
  return text;
}

}  // namespace

PresetTexts to_toml(const Preset& preset, const Disclosure& disclosure, const Registry& registry,
                    const std::string& private_file) {
  const Launch& launch = preset.launch;
  const Launch shown = disclosure.launch(launch);
  WordWriter writer;
  std::string body = entry("command", writer.list(launch.command, shown.command));
  body += entry("arguments", writer.list(preset.arguments,
                                         disclosure.arguments(program_of(launch.command, registry), preset.arguments)));
  body += entry("built_with", toml_list(preset.built_with));
  body += entry("unset", toml_list({launch.unset.begin(), launch.unset.end()}));
  if (!launch.variables.empty()) body += "\n[variables]\n";
  for (const auto& [name, value] : launch.variables)
    body += name + " = " + writer.word(value, shown.variables.at(name), name) + "\n";
  body += gate_table(preset.gate, disclosure, writer);
  const std::string private_values = writer.private_values();
  return {entry("description", toml_string(preset.description)) +
              entry("private_file", toml_string(private_values.empty() ? "" : private_file)) + body,
          private_values};
}

}  // namespace opscope::flags
