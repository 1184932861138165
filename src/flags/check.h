// Finds flags that do not do what whoever set them expects.
#pragma once

#include "flags/preset.h"

namespace opscope::flags {

struct Problem {
  std::string id;
  std::string flag;
  std::string text;
  std::string place;  // `file:line`, if it is in a file

  std::string line() const { return place.empty() ? text : place + ": " + text; }
  bool operator==(const Problem&) const = default;
};
using Problems = std::vector<Problem>;

// One start of a program.
struct Invocation {
  Variables variables;
  Words command;                              // empty if it is not known
  std::map<std::string, std::string> places;  // of variables and switches
  bool is_script = false;                     // a value with `$` or a backquote is then not known
  bool is_local = true;                       // its program is a file here
  Variables search_paths = {};                // PATH and the like
  std::set<std::string> unset = {};           // by a script, at any time before
};

Problems check(const Invocation& invocation, const Registry& registry);

// The names of its variables and switches that a registry knows.
Words known_settings(const Invocation& invocation, const Registry& registry);

// With what the launch inherits, which is nothing of this machine's if it is not local.
Problems check_launch(const Launch& launch, const std::map<std::string, std::string>& places, bool is_local,
                      const Registry& registry);

// Also reports what the preset would take out of `environment`, which a line typed by hand would leave in.
Problems check_preset(const Preset& preset, const Words& command, const Variables& environment,
                      const Registry& registry);

}  // namespace opscope::flags
