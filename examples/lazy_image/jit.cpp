#include "jit.h"

#include <dlfcn.h>
#include <opscope/opscope.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <vector>

#include "counters.h"

namespace lazy {
namespace {

bool succeeds(std::vector<std::string> command) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = -1;
  if (posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0) waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace

Kernel Jit::find_or_compile(const std::string& key, const char* dtype, const std::string& body) {
  const opscope_scope lookup = opscope_jit_lookup_begin("kernel cache", dtype);
  auto found = libraries_.find(body);
  const bool hit = found != libraries_.end();
  opscope_jit_lookup_end(lookup, hit);
  ++counters[hit ? "jit_hits" : "jit_misses"];

  if (!hit) found = libraries_.emplace(body, compile(key, dtype, body)).first;
  return reinterpret_cast<Kernel>(dlsym(found->second.get(), "kernel"));
}

Jit::Library Jit::compile(const std::string& key, const char* dtype, const std::string& body) {
  // The guard ends the scope if this throws.
  opscope::Guard compiling(opscope_jit_compile_begin(key.c_str(), dtype));
  std::string folder = std::filesystem::temp_directory_path() / "lazy_image.XXXXXX";
  if (!mkdtemp(folder.data())) throw std::runtime_error("cannot create " + folder);
  const std::string source = folder + "/kernel.c";
  const std::string binary = folder + "/kernel.so";
  std::ofstream(source) << "void kernel(void* restrict out, const void* const* in) {\n" << body << "}\n";
  const bool built = succeeds({"cc", "-O3", "-shared", "-fPIC", "-nostdlib", "-o", binary, source});
  const uint64_t code_bytes = built ? std::filesystem::file_size(binary) : 0;
  Library library(built ? dlopen(binary.c_str(), RTLD_NOW) : nullptr, dlclose);
  std::filesystem::remove_all(folder);
  if (!library) throw std::runtime_error("cannot compile " + key + "; this example needs a C compiler named cc");

  opscope_jit_compile_end(compiling.release(), code_bytes);
  counters["code_bytes"] += code_bytes;
  return library;
}

}  // namespace lazy
