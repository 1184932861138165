#include "tune/search/space.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "flags/toml.h"

namespace opscope::tune {
namespace {

// A backslash takes the next character as it is, so `\,` is a comma and `\unset` the word.
std::vector<Value> parse_values(std::string_view list) {
  std::vector<Value> values;
  std::string value;
  bool has_escape = false;
  for (size_t i = 0; i <= list.size(); ++i) {
    if (i == list.size() || list[i] == ',') {
      values.push_back(value == "unset" && !has_escape ? Value() : Value(value));
      value.clear();
      has_escape = false;
    } else {
      const bool escapes = list[i] == '\\' && i + 1 < list.size();
      has_escape |= escapes;
      value += list[escapes ? ++i : i];
    }
  }
  return values;
}

std::vector<Value> known_values(const std::string& name, const flags::Flag* flag) {
  if (flags::is_switch(name) && (!flag || flag->is_bare_switch())) return {Value(), ""};
  if (flag && flag->on) return {Value(), flag->is_on(std::nullopt) ? "0" : "1"};
  if (flag && !flag->values.empty() && flag->type == flags::Type::kString)
    return {flag->values.begin(), flag->values.end()};
  throw base::usage_error(fmt::format("--try {0} needs values, as in --try {0}=1,2,unset", name));
}

}  // namespace

Space::Space(flags::Launch baseline, const flags::Words& specs, flags::Variables inherited, flags::Registry registry)
    : baseline_(std::move(baseline)),
      inherited_(std::move(inherited)),
      registry_(std::move(registry)),
      program_(flags::program_of(baseline_.command, registry_)) {
  for (const std::string& spec : specs) add(spec);
  if (std::ranges::all_of(dimensions_, [](const Dimension& dimension) { return dimension.values.size() < 2; }))
    throw base::usage_error("there is nothing to try: give a flag a value that the command does not have already");
}

void Space::add(const std::string& spec) {
  const size_t equals = spec.find('=');
  const std::string name = spec.substr(0, equals);
  if (!flags::is_switch(name) && !flags::is_variable_name(name))
    throw base::usage_error(
        fmt::format("--try takes NAME=a,b,unset for a variable or -name=a,b for a switch, not '{}'", spec));
  if (index_of(name))
    throw base::usage_error(fmt::format("--try names {} twice; list its values once, with commas", name));
  std::vector<Value> values = equals == std::string::npos ? known_values(name, registry_.find(program_, name))
                                                          : parse_values(spec.substr(equals + 1));
  // The word after a switch that stands alone is not its value.
  if (flags::is_switch(name) && equals == std::string::npos && !registry_.find(program_, name))
    registry_.add(fmt::format("[flags.{}]\ntype = 'bool'", flags::toml_string(name)), "--try");

  const flags::Flag* flag = registry_.find(program_, name);
  if (flag && flag->kind == flags::Kind::kBuild)
    throw base::usage_error(name + " is chosen when the program is compiled, so tune cannot vary it");
  const flags::Variables variables = baseline_.applied_to(inherited_);
  Dimension dimension{name,
                      {flags::is_switch(name)     ? flags::switch_value(baseline_.command, name, registry_)
                       : variables.contains(name) ? Value(variables.at(name))
                                                  : Value()}};
  for (Value& value : values) {
    if (value && !value->empty() && flag && flag->is_bare_switch()) {
      const std::optional<bool> is_on = flags::meant_as_on(*value);
      if (!is_on)
        throw base::usage_error(fmt::format("{0} takes no value; write --try {0} to try it on and off", name));
      value = *is_on ? Value("") : Value();
    }
    if (std::ranges::count(dimension.values, value) == 0) dimension.values.push_back(value);
  }
  dimensions_.push_back(std::move(dimension));
}

std::optional<size_t> Space::index_of(const std::string& name) const {
  const flags::Words spellings = registry_.spellings_of(program_, name);
  const auto found = std::ranges::find_first_of(dimensions_, spellings, {}, &Dimension::name);
  return found == dimensions_.end() ? std::nullopt : std::optional<size_t>(found - dimensions_.begin());
}

flags::Words Space::words_for(const Dimension& dimension, const Value& value) const {
  if (!value) return {};
  if (value->empty()) return {dimension.name};
  const auto is_joined = [&](const std::string& word) { return word.starts_with(dimension.name + "="); };
  return std::ranges::any_of(baseline_.command, is_joined) ? flags::Words{dimension.name + "=" + *value}
                                                           : flags::Words{dimension.name, *value};
}

// llama-server divides its context among the slots, unless they have one KV cache, as they do without -np. So more
// slots alone would win by refusing prompts that the baseline takes.
flags::Words Space::words_that_keep_room(const Candidate& candidate) const {
  struct Slots {
    int64_t count;
    int64_t context_tokens;  // 0 if it is left to the server
    bool is_unified;
  };
  const auto slots_of = [&](const flags::Launch& launch) {
    const flags::Variables variables = launch.applied_to(inherited_);
    const auto given = [&](const char* flag, const char* variable) {
      const Value value = flags::switch_value(launch.command, flag, registry_);
      return value || !variables.contains(variable) ? value : variables.at(variable);
    };
    const auto number = [&](const char* flag, const char* variable) {
      return static_cast<int64_t>(
          std::clamp(flags::to_number(given(flag, variable).value_or("")).value_or(0), 0.0, 1e9));
    };
    const int64_t count = number("-np", "LLAMA_ARG_N_PARALLEL");
    const Value unified = given("--kv-unified", "LLAMA_ARG_KV_UNIFIED");
    return Slots{count, number("-c", "LLAMA_ARG_CTX_SIZE"),
                 count == 0 || (unified && (unified->empty() || flags::meant_as_on(*unified) == true))};
  };
  if (flags::tool_of(baseline_.command, registry_) != "llama-server" || index_of("-c") ||
      index_of("LLAMA_ARG_CTX_SIZE"))
    return {};
  const Slots before = slots_of(baseline_);
  const Slots after = slots_of(with_values(candidate));
  const int64_t shares = before.is_unified ? 1 : before.count;
  if (after.is_unified || after.count <= shares) return {};
  if (before.context_tokens == 0 || before.count == 0) return {"--kv-unified"};
  return {"-c", std::to_string(before.context_tokens / shares * after.count)};
}

flags::Launch Space::launch_of(const Candidate& candidate) const {
  flags::Launch launch = with_values(candidate);
  if (const flags::Words words = words_that_keep_room(candidate); !words.empty())
    flags::replace_switch(launch.command, words[0], words, registry_);
  return launch;
}

flags::Launch Space::with_values(const Candidate& candidate) const {
  flags::Launch launch = baseline_;
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    const Dimension& dimension = dimensions_[i];
    const Value& value = dimension.values[candidate[i]];
    if (!flags::is_switch(dimension.name)) {
      launch.set_variable(dimension.name, value);
    } else if (candidate[i] != 0) {
      flags::replace_switch(launch.command, dimension.name, words_for(dimension, value), registry_);
    }
  }
  launch.unset_old_names(registry_, inherited_);
  return launch;
}

flags::Preset Space::preset_of(const Candidate& candidate) const {
  flags::Preset preset;
  preset.launch = launch_of(candidate);
  // The gain was measured with these, so the preset must not depend on the shell that happened to hold them.
  for (const auto& [name, value] : preset.launch.applied_to(inherited_)) {
    const flags::Flag* flag = registry_.variable(name);
    if (flag && flag->kind == flags::Kind::kEnvironment) preset.launch.variables[name] = value;
  }
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    if (candidate[i] == 0 || !flags::is_switch(dimensions_[i].name)) continue;
    std::ranges::copy(words_for(dimensions_[i], dimensions_[i].values[candidate[i]]),
                      std::back_inserter(preset.arguments));
  }
  std::ranges::copy(words_that_keep_room(candidate), std::back_inserter(preset.arguments));
  return preset;
}

std::string Space::describe(const Candidate& candidate) const {
  std::string text;
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    if (candidate[i] == 0) continue;
    const auto& [name, values] = dimensions_[i];
    const Value& value = values[candidate[i]];
    text += text.empty() ? "" : " ";
    text += !value                   ? name + "=unset"
            : flags::is_switch(name) ? flags::shell_words(words_for(dimensions_[i], value))
                                     : name + "=" + flags::shell_word(*value);
  }
  for (const std::string& word : words_that_keep_room(candidate)) text += " " + word;
  return text.empty() ? "baseline" : text;
}

bool Space::may_change_results(const Candidate& candidate) const {
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    if (candidate[i] != 0 && flag_of(dimensions_[i]) && flag_of(dimensions_[i])->changes_results) return true;
  }
  return false;
}

bool Space::meets(const std::string& condition, size_t dimension, size_t value) const {
  const Value& given = dimensions_[dimension].values[value];
  const flags::Flag* flag = flag_of(dimensions_[dimension]);
  const size_t equals = condition.find('=');
  if (equals != std::string::npos)
    return given.value_or(flag ? flag->default_value : "") == condition.substr(equals + 1);
  return flag ? flag->is_on(given) : given.has_value();
}

Candidate Space::settle(Candidate candidate, size_t changed) const {
  const auto number = [&](size_t dimension, size_t value) {
    const flags::Flag* flag = flag_of(dimensions_[dimension]);
    return flags::to_number(dimensions_[dimension].values[value].value_or(flag ? flag->default_value : "")).value_or(0);
  };
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    const flags::Flag* flag = flag_of(dimensions_[i]);
    for (const std::string& condition : flag&& candidate[i] != 0 ? flag->needs : flags::Words()) {
      const std::optional<size_t> needed = index_of(condition.substr(0, condition.find('=')));
      if (!needed || meets(condition, *needed, candidate[*needed])) continue;
      if (i != changed) candidate[i] = 0;
      for (size_t value = 0; i == changed && value < dimensions_[*needed].values.size(); ++value) {
        if (meets(condition, *needed, value)) candidate[*needed] = value;
      }
    }
  }
  const flags::Flag* flag = flag_of(dimensions_[changed]);
  const std::optional<size_t> cap = flag ? index_of(flag->capped_by) : std::nullopt;
  const double wanted = number(changed, candidate[changed]);
  if (!cap || number(*cap, candidate[*cap]) >= wanted) return candidate;
  for (size_t value = 0; value < dimensions_[*cap].values.size(); ++value) {
    if (number(*cap, value) > number(*cap, candidate[*cap])) candidate[*cap] = value;
  }
  return candidate;
}

}  // namespace opscope::tune
