// The one exception that opscope throws. Its message is for the user: it names the cause and, if it can, the next step.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace opscope::base {

enum class ErrorKind : uint8_t {
  kUsage,        // what was asked for cannot be done, such as a bad option or a filter that matches nothing
  kNotMyFormat,  // the input is of no kind that its reader knows
  kBroken,       // the input is of a known kind, and is damaged or past a limit
  kSystem,       // a file, a process or a driver has refused
  kBug,          // opscope's own fault
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }
  // The same error, with `context` and a colon before its message.
  Error within(const std::string& context) const { return {kind_, context + ": " + what()}; }

 private:
  ErrorKind kind_;
};

inline Error usage_error(const std::string& message) { return {ErrorKind::kUsage, message}; }
inline Error not_my_format(const std::string& message) { return {ErrorKind::kNotMyFormat, message}; }
inline Error broken_input(const std::string& message) { return {ErrorKind::kBroken, message}; }
inline Error system_failure(const std::string& message) { return {ErrorKind::kSystem, message}; }
inline Error own_bug(const std::string& message) { return {ErrorKind::kBug, message}; }

}  // namespace opscope::base
