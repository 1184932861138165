// The flags that a search varies, and the values that each may take.
#pragma once

#include "flags/preset.h"
#include "tune/search/search.h"

namespace opscope::tune {

// Nothing is unset, and an empty value is a switch that stands alone.
using Value = std::optional<std::string>;

struct Dimension {
  std::string name;
  std::vector<Value> values;  // the baseline's first
};

class Space {
 public:
  // Each of `specs` is `NAME=a,b,unset`, or the bare name of a flag whose values the registry knows.
  // Throws if one is malformed.
  Space(flags::Launch baseline, const flags::Words& specs, flags::Variables inherited, flags::Registry registry);

  const std::vector<Dimension>& dimensions() const { return dimensions_; }
  Candidate baseline() const { return Candidate(dimensions_.size(), 0); }
  flags::Launch launch_of(const Candidate& candidate) const;
  // The launch, with the changed switches as its arguments, so that they also apply to another command.
  flags::Preset preset_of(const Candidate& candidate) const;
  // What it changes, such as `-t 2 GGML_X unset`.
  std::string describe(const Candidate& candidate) const;
  bool may_change_results(const Candidate& candidate) const;

  // Turns on what the changed flag requires, raises what caps it, and resets what required it.
  Candidate settle(Candidate candidate, size_t changed) const;

 private:
  void add(const std::string& spec);
  const flags::Flag* flag_of(const Dimension& dimension) const { return registry_.find(program_, dimension.name); }
  std::optional<size_t> index_of(const std::string& name) const;
  flags::Words words_for(const Dimension& dimension, const Value& value) const;
  flags::Launch with_values(const Candidate& candidate) const;
  flags::Words words_that_keep_room(const Candidate& candidate) const;
  bool meets(const std::string& condition, size_t dimension, size_t value) const;

  flags::Launch baseline_;
  flags::Variables inherited_;
  flags::Registry registry_;
  std::string program_;
  std::vector<Dimension> dimensions_;
};

}  // namespace opscope::tune
