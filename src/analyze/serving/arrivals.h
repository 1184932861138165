// Finds the HTTP exchange that brought each request.
#pragma once

#include <functional>
#include <set>

#include "analyze/serving/request.h"
#include "model/call.h"

namespace opscope::analyze {

// The two are recorded on different threads, and share no id. A request's exchange arrived before its first batch, and
// was replied to after its last token, unless its client left. That rules out health checks, refused requests and the
// like.
//
// Each request takes the reply that is nearest to its end. The surest matches are made first: those with an immediate
// reply, and a text of as many tokens as the prompt. Where two requests would fit each other's exchange, the one
// that started first gets the one that arrived first, since the queue is served in about that order.
class ArrivalMatcher {
 public:
  struct Candidate {
    model::Exchange exchange;
    bool is_taken = false;
  };
  using Candidates = std::multimap<int64_t, Candidate>;  // by the time of their reply

  void add(const model::Exchange& exchange);
  void add(const Request& ended);

  // Gives out the requests that ended well before `known_until_ns`, up to which nothing more will be added.
  void release(int64_t known_until_ns, const std::function<void(const Request&)>& take);

  // The HTTP requests that have arrived and have no reply yet. Nothing if none was ever seen.
  std::optional<int64_t> unanswered() const {
    return has_exchanges_ ? std::optional(std::ssize(open_arrivals_ns_)) : std::nullopt;
  }
  // False while requests that arrived before the recording began may still be queued.
  bool knows_all_arrivals() const { return !began_busy_ || first_sure_start_ns_ != INT64_MAX; }

 private:
  void match_unfinished(std::vector<Request*>& unmatched);

  Candidates exchanges_;
  std::multiset<int64_t> open_arrivals_ns_;
  bool has_exchanges_ = false;
  // If the server was busy when the recording began, its queue held requests whose arrival was not seen. Those have all
  // started once a request is surely matched.
  bool began_busy_ = false;
  int64_t first_sure_start_ns_ = INT64_MAX;
  std::vector<Request> waiting_;
};

}  // namespace opscope::analyze
