#include "analyze/serving/arrivals.h"

#include <algorithm>

namespace opscope::analyze {
namespace {

// From a request's last token to the end of its reply. On a busy machine the HTTP thread may not get a core at once.
constexpr int64_t kUsualReplyDelayNs = 100'000'000;
// A slow client holds a reply up for longer, and an HTTP request with several prompts waits for the last of them.
constexpr int64_t kLongestReplyDelayNs = 10'000'000'000;

}  // namespace

void ArrivalMatcher::match(Request& request) {
  Candidate* best = nullptr;
  const auto rank_of = [&](const Candidate& candidate) {
    const model::Exchange& it = candidate.exchange;
    const bool differs = it.tokens != 0 && it.tokens != request.cached_tokens + request.prompt_tokens;
    const int64_t delay_ns = std::max(it.replied_ns - request.end_ns, kUsualReplyDelayNs);
    return std::tuple(candidate.is_taken, differs, delay_ns, it.tokens == 0, it.arrived_ns);
  };
  for (auto entry = exchanges_.lower_bound(request.end_ns);
       entry != exchanges_.end() && entry->first - request.end_ns <= kLongestReplyDelayNs; ++entry) {
    Candidate& candidate = entry->second;
    if (best && rank_of(*best) < std::tuple(false, false, entry->first - request.end_ns, false, INT64_MIN)) break;
    if (candidate.exchange.arrived_ns <= request.start_ns && (!best || rank_of(candidate) < rank_of(*best)))
      best = &candidate;
  }
  if (!best) return;
  best->is_taken = true;
  request.arrived_ns = best->exchange.arrived_ns;
  request.reply_ns = best->exchange.replied_ns - request.end_ns;
}

void ArrivalMatcher::release(int64_t known_until_ns, const std::function<void(const Request&)>& take) {
  const int64_t settled_ns = std::max<int64_t>(known_until_ns, 0) - kLongestReplyDelayNs;
  const auto ready = std::ranges::partition(waiting_, [&](const Request& it) { return it.end_ns > settled_ns; });
  // Of two that started together, the one that ended later chooses first: it cannot take the other's exchange.
  std::ranges::sort(ready, {}, [](const Request& it) { return std::tuple(it.start_ns, -it.end_ns, it.number); });
  for (Request& request : ready) {
    if (!request.began_earlier) match(request);
    take(request);
  }
  waiting_.erase(ready.begin(), ready.end());
  exchanges_.erase(exchanges_.begin(), exchanges_.lower_bound(settled_ns));
}

}  // namespace opscope::analyze
