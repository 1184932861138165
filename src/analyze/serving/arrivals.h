// Finds the HTTP exchange that brought each request.
#pragma once

#include <functional>

#include "analyze/serving/request.h"
#include "model/call.h"

namespace opscope::analyze {

// The two are recorded on different threads, and share no id. A request's exchange arrived before its first batch, and
// was replied to after its last token. That rules out health checks, refused requests and the like.
//
// In the order of their ends, requests take the first reply that fits. The surest matches are made first: those with a
// prompt reply, and a text of as many tokens as the prompt. Where two requests would fit each other's exchange, the one
// that started first gets the one that arrived first, since the queue is served in about that order.
class ArrivalMatcher {
 public:
  struct Candidate {
    model::Exchange exchange;
    bool is_taken = false;
  };
  using Candidates = std::multimap<int64_t, Candidate>;  // by the time of their reply

  void add(const model::Exchange& exchange) { exchanges_.emplace(exchange.replied_ns, Candidate{exchange}); }
  void add(const Request& ended) { waiting_.push_back(ended); }

  // Gives out the requests that ended well before `known_until_ns`, up to which nothing more will be added.
  void release(int64_t known_until_ns, const std::function<void(const Request&)>& take);

 private:
  Candidates exchanges_;
  std::vector<Request> waiting_;
};

}  // namespace opscope::analyze
