// The names of functions as tables show them.
#pragma once

#include <string>
#include <string_view>

namespace opscope::observe {

// Takes a demangled name, and leaves out its return type, its parameters and what a compiler adds to a clone:
// `void (anonymous namespace)::tiles<4>::run(int) const [clone .isra.0]` becomes `tiles<4>::run`. A name that would
// still be very long, as those of the standard library are, also loses its templates' arguments.
std::string short_function_name(std::string_view name);

}  // namespace opscope::observe
