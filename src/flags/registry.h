// All known flags: the shipped ones, and the user's on top.
#pragma once

#include <set>

#include "flags/flag.h"

namespace opscope::flags {

// One TOML file.
struct Source {
  std::string name;
  std::string title;
  std::string about;
  Words programs;  // whose switches it describes, each a name or a beginning and `*`; empty for any program
  Words prefixes;  // of variables that are mistakes unless a registry knows them
  Words subcommands;
  Words private_options;  // whose values are never stored, whatever they look like
  bool third_party = false;
  bool takes_lists = false;
};

class Registry {
 public:
  static Registry shipped();
  // Adds the files of OPSCOPE_FLAGS and ~/.config/opscope/flags, then `paths`.
  static Registry load(const Words& paths = {});

  // An entry replaces an earlier variable of its name, and hides an earlier switch.
  // Throws an error that names the file and line.
  void add(std::string_view toml, const std::string& file);

  // These return null if there is none. A variable may be a build option.
  const Flag* variable(std::string_view name) const;
  const Flag* renamed_from(std::string_view old_name) const;
  const Flag* switch_of(std::string_view program, std::string_view spelling) const;
  const Flag* find(std::string_view program, std::string_view name) const {
    return is_switch(name) ? switch_of(program, name) : variable(name);
  }

  // Every spelling of the switch, or just this one if it is unknown.
  Words spellings_of(std::string_view program, const std::string& spelling) const;
  bool applies_to(const Flag& flag, std::string_view program) const;
  // Whether some program reads it, though it has no entry.
  bool is_other_name(const std::string& name) const { return other_names_.contains(name); }
  bool has_known_prefix(std::string_view name) const;
  Words variable_names() const;

  const std::vector<Flag>& flags() const { return flags_; }
  const std::vector<Source>& sources() const { return sources_; }

 private:
  std::vector<Source> sources_;
  std::vector<Flag> flags_;
  std::set<std::string> other_names_;
};

}  // namespace opscope::flags
