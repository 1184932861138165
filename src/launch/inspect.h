// What can be told about a program without running it.
#pragma once

#include <set>
#include <string>

namespace opscope::launch {

enum class Linkage : uint8_t {
  kUnknown,  // a script, an interpreter, or a program with no sign of ggml
  kShared,
  kSymbols,   // static, and named in the symbol table
  kLinkedIn,  // static, with the recorder linked in
  kStripped,  // static, and out of reach
  kOllama,    // static and stripped, but the backends that compute are libraries
};

struct ProgramFacts {
  std::string path;
  Linkage linkage = Linkage::kUnknown;
  bool is_fully_static = false;
  bool is_privileged = false;  // set-user-ID or set-group-ID, which makes the loader ignore LD_PRELOAD
  bool is_foreign = false;     // for another processor
  bool uses_api = false;
  bool uses_opencl = false;
  std::set<std::string> backends;   // as in ggml's file names: cpu, cuda, vulkan and so on
  std::set<std::string> libraries;  // the paths of those that it needs, and of the backends that it may load
  std::set<std::string> missing_libraries;
};

// Throws StartError if there is no such program.
ProgramFacts inspect_program(const std::string& name);

}  // namespace opscope::launch
