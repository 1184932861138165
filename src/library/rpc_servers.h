// Joins the captures of RPC servers to that of their client.
#pragma once

#include "library/open.h"

namespace opscope::library {

// The client's splits on that server get the times and ops that the server recorded, and its device gets the server's
// name and roofs. Throws if the server computed none of the client's graphs.
//
// Nothing on the wire names a run, and the machines' clocks differ. But a server computes a client's graphs in order,
// so the two lists are lined up by the graphs' nodes. The clocks then follow from that no graph starts before it was
// sent.
void join_rpc_server(FilteredRun& client, const FilteredRun& server);

}  // namespace opscope::library
