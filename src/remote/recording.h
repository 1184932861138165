// Records a program on another machine, and brings the capture back.
//
// The recorder runs there alone, and writes the capture to that machine's disk. The connection carries only the
// program's streams, so losing it loses no record: the program runs on, and a new connection waits for its end. The
// capture is removed there only once all of it is here.
#pragma once

#include "launch/recording.h"
#include "remote/machine.h"

namespace opscope::remote {

// `unset` names variables to remove there. `tell` is for what happens to the connection. Throws if the program cannot
// be started, or if the capture has to stay there; the error then says how to fetch it.
launch::Recorded record(const Machine& machine, const launch::RecordingRequest& request,
                        const std::set<std::string>& unset, const std::function<void(std::string_view)>& tell);

}  // namespace opscope::remote
