// The recorder's side of include/opscope/opscope.h.
#pragma once

namespace opscope::record::api {

// Whether any loaded module was compiled with the header.
bool is_linked_in();

// Points every such module at the recorder, and returns whether there is one. Cheap when no module is new.
bool connect_modules();

}  // namespace opscope::record::api
