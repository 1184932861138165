// What may be shown or stored of a launch, by the rule in privacy/redact.h.
#pragma once

#include "flags/launch.h"
#include "privacy/redact.h"

namespace opscope::flags {

class Disclosure {
 public:
  explicit Disclosure(const Registry& registry);

  // Values that the user has given to `tune --try` are settings, whatever the registry knows.
  void allow(const std::string& value) { allowed_.insert(value); }

  Words command(const Words& words) const;
  // Words that would follow the program's name.
  Words arguments(const std::string& program, const Words& words) const;
  std::string value(const std::string& program, const std::string& name, const std::string& value) const;
  Launch launch(Launch launch) const;

  // What a quoted line of the launch's output must not repeat, longest first.
  Words hidden_values(const Launch& launch) const;

 private:
  privacy::Redactor redactor_;
  std::set<std::string> allowed_;
};

}  // namespace opscope::flags
