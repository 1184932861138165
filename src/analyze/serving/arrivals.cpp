#include "analyze/serving/arrivals.h"

#include <algorithm>
#include <array>
#include <deque>

namespace opscope::analyze {
namespace {

// From a request's last token to the end of its reply. On a busy machine the HTTP thread may not get a core at once.
constexpr int64_t kUsualReplyDelayNs = 100'000'000;
// A slow client holds a reply up for longer, and an HTTP request with several prompts waits for the last of them.
constexpr int64_t kLongestReplyDelayNs = 10'000'000'000;

// How an exchange's text compares with a request's prompt. A prompt that was sent as token ids has no text.
enum class Length : uint8_t { kSame, kUnknown, kAny };

struct Standard {
  Length length;
  int64_t longest_delay_ns;
  bool may_share = false;  // as the prompts of one HTTP request do

  bool admits(const Request& request, const model::Exchange& exchange) const {
    const int64_t delay_ns = exchange.replied_ns - request.end_ns;
    const int64_t tokens = length == Length::kSame ? request.cached_tokens + request.prompt_tokens : 0;
    return exchange.arrived_ns <= request.start_ns && delay_ns >= 0 && delay_ns <= longest_delay_ns &&
           (length == Length::kAny || exchange.tokens == tokens);
  }
};

constexpr std::array kStandards = {
    Standard{Length::kSame, kUsualReplyDelayNs},   Standard{Length::kUnknown, kUsualReplyDelayNs},
    Standard{Length::kSame, kLongestReplyDelayNs}, Standard{Length::kUnknown, kLongestReplyDelayNs},
    Standard{Length::kAny, kLongestReplyDelayNs},  Standard{Length::kAny, kLongestReplyDelayNs, true},
};

struct Match {
  Request* request;
  model::Exchange exchange;
};

// Makes the matches of one standard. It is given the requests in the order of their ends.
class Matching {
 public:
  Matching(const Standard& standard, ArrivalMatcher::Candidates& candidates)
      : standard_(standard), candidates_(candidates) {}

  bool add(Request& request) {
    while (!open_.empty() && (open_.front().exchange.replied_ns < request.end_ns || open_.size() > kMostOpen))
      settle_oldest();
    for (auto entry = candidates_.lower_bound(request.end_ns);
         entry != candidates_.end() && entry->first - request.end_ns <= standard_.longest_delay_ns; ++entry) {
      auto& [exchange, is_taken] = entry->second;
      if (is_taken && !standard_.may_share) continue;
      Match match{&request, exchange};
      if (!standard_.admits(request, exchange) && !trade(match)) continue;
      is_taken = true;
      open_.push_back(match);
      return true;
    }
    return false;
  }

  void settle_all() {
    while (!open_.empty()) settle_oldest();
  }

 private:
  // More requests than this seldom end at once. It bounds the work for each.
  static constexpr size_t kMostOpen = 256;

  bool could_trade(const Match& a, const Match& b) const {
    return standard_.admits(*a.request, b.exchange) && standard_.admits(*b.request, a.exchange);
  }

  // A request that ended just before may have taken the only exchange that fits this one.
  bool trade(Match& match) {
    const auto other = std::ranges::find_if(open_, [&](const Match& it) { return could_trade(match, it); });
    if (other != open_.end()) std::swap(match.exchange, other->exchange);
    return other != open_.end();
  }

  // Of the exchanges that it could trade for, the oldest match keeps the one that has its place in the order of
  // arrivals.
  void settle_oldest() {
    Match& oldest = open_.front();
    const auto turn_of = [](const Match& it) { return std::tuple(it.request->start_ns, it.request->number); };
    std::vector<Match*> alike;
    for (Match& match : open_) {
      if (&match == &oldest || could_trade(oldest, match)) alike.push_back(&match);
    }
    const auto place =
        alike.begin() + std::ranges::count_if(alike, [&](Match* it) { return turn_of(*it) < turn_of(oldest); });
    std::ranges::nth_element(alike, place, {}, [](const Match* it) { return it->exchange.arrived_ns; });
    std::swap(oldest.exchange, (*place)->exchange);
    const auto [request, exchange] = open_.front();
    request->arrived_ns = exchange.arrived_ns;
    request->reply_ns = exchange.replied_ns - request->end_ns;
    open_.pop_front();
  }

  const Standard& standard_;
  ArrivalMatcher::Candidates& candidates_;
  std::deque<Match> open_;  // whose exchanges a later request may still need
};

}  // namespace

void ArrivalMatcher::release(int64_t known_until_ns, const std::function<void(const Request&)>& take) {
  const int64_t settled_ns = std::max<int64_t>(known_until_ns, 0) - kLongestReplyDelayNs;
  const auto ready = std::ranges::partition(waiting_, [&](const Request& it) { return it.end_ns > settled_ns; });
  std::ranges::sort(ready, {}, [](const Request& it) { return std::tuple(it.end_ns, it.start_ns, it.number); });
  std::vector<Request*> unmatched;
  for (Request& request : ready) {
    if (!request.began_earlier) unmatched.push_back(&request);
  }
  for (const Standard& standard : kStandards) {
    Matching matching(standard, exchanges_);
    std::vector<Request*> left;
    for (Request* request : unmatched) {
      if (!matching.add(*request)) left.push_back(request);
    }
    matching.settle_all();
    unmatched = std::move(left);
  }
  std::ranges::sort(ready, {}, [](const Request& it) { return std::tuple(it.start_ns, it.number); });
  for (const Request& request : ready) take(request);
  waiting_.erase(ready.begin(), ready.end());
  exchanges_.erase(exchanges_.begin(), exchanges_.lower_bound(settled_ns));
}

}  // namespace opscope::analyze
