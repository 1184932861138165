#include "read/capture/device/kernels.h"

#include <cxxabi.h>

#include <memory>

namespace opscope::read {
namespace {

// The position after the bracket that closes the one at `opening`.
size_t end_of_brackets(const std::string& text, size_t opening) {
  int depth = 0;
  for (size_t at = opening; at < text.size(); ++at) {
    depth += text[at] == '(' ? 1 : text[at] == ')' ? -1 : 0;
    if (depth == 0) return at + 1;
  }
  return text.size();
}

// GNU's and LLVM's libraries spell a function in a template's arguments in three ways: `&op_add`, `&op_add(float)` and
// `&(op_add(float))`. They also differ in the space between two closing brackets.
std::string in_one_spelling(std::string name) {
  for (size_t at = 1; (at = name.find('&', at)) != std::string::npos; ++at) {
    if (name[at - 1] != '<' && name[at - 1] != ' ') continue;
    if (name[at + 1] == '(') name.erase(end_of_brackets(name, at + 1) - 1, 1).erase(at + 1, 1);
    const size_t end = std::min(name.find_first_of("(<>,", at), name.size());
    if (name[end] == '(') name.erase(end, end_of_brackets(name, end) - end);
  }
  for (size_t at = 0; (at = name.find(">>", at)) != std::string::npos;) name.insert(++at, " ");
  return name;
}

// `void mul_mat_vec_q<(ggml_type)2, 1>(void const*, int)` becomes `mul_mat_vec_q<(ggml_type)2, 1>`.
std::string demangle(std::string_view symbol) {
  std::string name(symbol);
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr),
                                                     std::free);
  if (!plain) return name;
  name = plain.get();
  int depth = 0;
  for (size_t i = name.size(); name.ends_with(')') && i-- > 0;) {
    depth += name[i] == ')' ? 1 : name[i] == '(' ? -1 : 0;
    if (depth != 0) continue;
    name.resize(i);
    break;
  }
  return in_one_spelling(name.starts_with("void ") ? name.substr(5) : name);
}

}  // namespace

uint32_t KernelStore::intern(std::string_view symbol, capture::Dimensions grid, capture::Dimensions block,
                             int32_t registers, int64_t shared_bytes) {
  const auto [name, new_name] = names_.try_emplace(symbol);
  if (new_name) name->second = trace_.strings.intern(demangle(symbol));
  const auto [entry, is_new] =
      kernels_.try_emplace({name->second, grid, block, registers, shared_bytes}, trace_.kernels.size());
  if (is_new) trace_.kernels.push_back({name->second, grid, block, registers, shared_bytes});
  return entry->second;
}

}  // namespace opscope::read
