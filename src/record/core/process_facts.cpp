#include "record/core/process_facts.h"

#include <new>

#include "capture/chunk_records.h"
#include "privacy/redact.h"
#include "record/core/loaded_code.h"
#include "record/os/system.h"

namespace opscope::record {
namespace {

constexpr size_t kMaxArguments = 256;

const std::string* command_line = nullptr;  // each argument ends with a null

std::vector<std::string> arguments() {
  std::vector<std::string> words;
  for (size_t at = 0; command_line && at < command_line->size() && words.size() < kMaxArguments;
       at += words.back().size() + 1) {
    words.emplace_back(command_line->c_str() + at);
  }
  return words;
}

}  // namespace

void remember_command_line() { command_line = new (std::nothrow) std::string(read_command_line()); }

size_t describe_process(std::string_view more_settings, std::span<uint8_t> out) {
  namespace property = capture::property;
  uint8_t* at = out.data();
  const auto add = [&](std::string_view key, std::string_view value) {
    capture::Property record{key, value};
    if (uint8_t* end = capture::encode_record(record, at, out.data() + out.size())) at = end;
  };
  add(property::kVersion, OPSCOPE_VERSION);
  add(property::kRedaction, property::kRedactedByList);
  const privacy::Redactor redactor(more_settings, home_folder());
  for (const std::string& argument : redactor.command(arguments())) add(property::kArgument, argument);
  describe_loaded_code(add);
  for_each_variable([&](std::string_view variable) {
    if (privacy::is_runtime_variable(variable)) add(property::kVariable, redactor.variable(variable));
  });
  return static_cast<size_t>(at - out.data());
}

}  // namespace opscope::record
