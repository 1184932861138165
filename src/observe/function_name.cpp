#include "observe/function_name.h"

#include <algorithm>

namespace opscope::observe {
namespace {

constexpr size_t kLongestWithArguments = 72;
constexpr size_t kLongestName = 200;

bool skip_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// How much of the text is an operator's name, such as `operator()` or `operator new`, whose signs open no bracket.
size_t operator_length(std::string_view text) {
  constexpr std::string_view kKeyword = "operator";
  if (!skip_prefix(text, kKeyword)) return 0;
  if (text.starts_with("()")) return kKeyword.size() + 2;
  if (text.starts_with(' ')) return kKeyword.size() + std::min(text.find('('), text.size());
  return kKeyword.size() + std::min(text.find_first_not_of("<>=!+-*/%&|^~[],"), text.size());
}

std::string bare_name(std::string_view rest, bool keeps_arguments) {
  std::string name;
  int angles = 0;
  int braces = 0;
  int parameter_lists = 0;
  while (!rest.empty()) {
    if (skip_prefix(rest, "(anonymous namespace)::") || skip_prefix(rest, "[abi:cxx11]")) continue;
    const bool is_outermost = angles == 0 && braces == 0;
    const bool is_kept = parameter_lists == 0 && (keeps_arguments || angles == 0);
    if (const size_t length = operator_length(rest); length > 0) {
      if (is_kept) name += rest.substr(0, length);
      rest.remove_prefix(length);
      if (rest.starts_with(" <")) rest.remove_prefix(1);
      continue;
    }
    const char letter = rest[0];
    rest.remove_prefix(1);
    if (parameter_lists > 0 || (letter == '(' && is_outermost)) {
      parameter_lists += letter == '(' ? 1 : letter == ')' ? -1 : 0;
      while (parameter_lists == 0 && (skip_prefix(rest, " const") || skip_prefix(rest, " volatile") ||
                                      skip_prefix(rest, " &&") || skip_prefix(rest, " &"))) {
      }
      continue;
    }
    if (letter == ' ' && is_outermost) {
      if (rest.starts_with("[clone")) break;
      name.clear();
      continue;
    }
    angles += letter == '<' ? 1 : letter == '>' && angles > 0 ? -1 : 0;
    braces += letter == '{' ? 1 : letter == '}' && braces > 0 ? -1 : 0;
    if (is_kept || angles == 0) name += letter;
  }
  return name;
}

}  // namespace

std::string short_function_name(std::string_view name) {
  for (const char* suffix : {"@", ".isra.", ".part.", ".constprop.", ".lto_priv.", ".llvm.", "._omp_fn.", ".cold"}) {
    if (name.find('(') == std::string_view::npos) name = name.substr(0, name.find(suffix));
  }
  std::string bare = bare_name(name, true);
  if (bare.size() > kLongestWithArguments) bare = bare_name(name, false);
  return (bare.empty() ? std::string(name) : bare).substr(0, kLongestName);
}

}  // namespace opscope::observe
