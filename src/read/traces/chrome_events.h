// The events of a Chrome trace, once their category has told what each is.
#pragma once

#include "read/traces/traces.h"

namespace opscope::read {

struct ChromeEvent {
  enum class Role : uint8_t {
    kOp,          // on the host; may enclose others
    kExportedOp,  // from a capture, where ops never enclose one another
    kKernel,
    kCopy,
    kGraph,
    kTask,  // also a wait, or a call that launches a kernel
  };

  model::Span span;
  Role role = Role::kOp;
  std::optional<int64_t> correlation = {};  // shared by a kernel and the call that launched it
  std::optional<int64_t> op_id = {};        // shared by a kernel and its op
  uint32_t tokens = 0;                      // of a graph
  model::Weight weight = {};
  std::string_view phase = {};  // if it is one run of a part of the program, such as its loading
};

// Fills in all but the times and the track. Returns false for an event that is not work.
bool interpret_event(const Json& event, Importer& importer, ChromeEvent& interpreted);

// Turns the events into graphs, ops, kernels and tasks.
void build_chrome_timeline(const std::vector<ChromeEvent>& events, Importer& importer);

}  // namespace opscope::read
