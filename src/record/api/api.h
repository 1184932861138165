// The recorder's side of include/opscope/opscope.h.
#pragma once

namespace opscope::record::api {

// Whether a loaded module was compiled with the header, and the recorder can be started before its own constructor.
bool is_needed_before_start();

// Points every such module at the recorder, and returns whether there is one. Cheap when no module is new.
bool connect_modules();

}  // namespace opscope::record::api
