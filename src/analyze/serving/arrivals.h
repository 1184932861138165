// Finds the HTTP exchange that brought each request.
#pragma once

#include <functional>

#include "analyze/serving/request.h"
#include "model/call.h"

namespace opscope::analyze {

// The two are recorded on different threads, and share no id. A request's exchange arrived before its first batch, and
// was replied to just after its last token. That rules out health checks, refused requests and the like. If several
// fit, one whose text had as many tokens as the prompt is preferred, and then the oldest, since the queue is served in
// order.
class ArrivalMatcher {
 public:
  void add(const model::Exchange& exchange) { exchanges_.emplace(exchange.replied_ns, Candidate{exchange}); }
  void add(const Request& ended) { waiting_.push_back(ended); }

  // Gives out the requests that ended well before `known_until_ns`, up to which nothing more will be added.
  void release(int64_t known_until_ns, const std::function<void(const Request&)>& take);

 private:
  struct Candidate {
    model::Exchange exchange;
    bool is_taken = false;
  };

  void match(Request& request);

  std::multimap<int64_t, Candidate> exchanges_;  // by the time of their reply
  std::vector<Request> waiting_;
};

}  // namespace opscope::analyze
