// Compiles kernels from C source with the system's compiler, and keeps them.
#pragma once

#include <map>
#include <memory>
#include <string>

namespace lazy {

using Kernel = void (*)(void* out, const void* const* in);

class Jit {
 public:
  // `body` is that of a `Kernel`. `key` names it for the profiler.
  Kernel find_or_compile(const std::string& key, const char* dtype, const std::string& body);

 private:
  using Library = std::unique_ptr<void, int (*)(void*)>;
  static Library compile(const std::string& key, const char* dtype, const std::string& body);

  std::map<std::string, Library> libraries_;  // by body
};

}  // namespace lazy
