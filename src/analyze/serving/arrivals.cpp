#include "analyze/serving/arrivals.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace opscope::analyze {
namespace {

using State = model::Exchange::State;

// From a request's last token to the end of its reply. On a busy machine the HTTP thread may not get a core at once.
constexpr int64_t kUsualDelayNs = 100'000'000;
// A slow client holds a reply up for longer, and an HTTP request with several prompts waits for the last of them.
constexpr int64_t kLongestDelayNs = 10'000'000'000;
// More requests than this seldom end at once. It bounds the work for each.
constexpr size_t kMostNeighbours = 256;

// How an exchange's text compares with a request's prompt. A prompt that was sent as token ids has no text.
enum class Length : uint8_t { kSame, kSameOrUnknown, kAny };

struct Standard {
  State state;
  Length length;
  // Of the reply, after the request's last token. The server goes on for a batch or two after a client has left.
  int64_t least_delay_ns;
  int64_t most_delay_ns;
  bool may_share = false;  // as the prompts of one HTTP request do

  bool admits(const Request& request, const model::Exchange& exchange) const {
    const int64_t delay_ns = exchange.replied_ns - request.end_ns;
    return exchange.state == state && exchange.arrived_ns <= request.start_ns &&
           exchange.replied_ns >= request.start_ns && delay_ns >= least_delay_ns && delay_ns <= most_delay_ns &&
           (length == Length::kAny || exchange.tokens == request.cached_tokens + request.prompt_tokens ||
            (length == Length::kSameOrUnknown && exchange.tokens == 0));
  }
};

constexpr std::array kSureStandards = {
    Standard{State::kReplied, Length::kSame, 0, kUsualDelayNs},
    Standard{State::kReplied, Length::kSameOrUnknown, 0, kUsualDelayNs},
    Standard{State::kCutOff, Length::kSameOrUnknown, -kLongestDelayNs, kLongestDelayNs},
    // A client that does not stream is sent an error once it has left.
    Standard{State::kReplied, Length::kSameOrUnknown, -kLongestDelayNs, -1},
    Standard{State::kReplied, Length::kSame, 0, kLongestDelayNs},
    Standard{State::kReplied, Length::kSameOrUnknown, 0, kLongestDelayNs},
};
constexpr std::array kLastResorts = {
    Standard{State::kReplied, Length::kAny, 0, kLongestDelayNs},
    Standard{State::kCutOff, Length::kAny, -kLongestDelayNs, kLongestDelayNs},
    Standard{State::kReplied, Length::kAny, 0, kLongestDelayNs, true},
};

// Makes the matches of one standard.
class Matching {
 public:
  Matching(const Standard& standard, ArrivalMatcher::Candidates& candidates)
      : standard_(standard), candidates_(candidates) {}

  // `requests` are those without an exchange, the last to end first. So none takes the reply that follows another's
  // end.
  void match(std::vector<Request*>& requests) {
    std::vector<Request*> left;
    for (Request* request : requests) {
      if (!add(*request)) left.push_back(request);
    }
    for (; !matches_.empty(); matches_.pop_back()) settle(matches_.back());
    requests = std::move(left);
  }

 private:
  struct Match {
    Request* request;
    model::Exchange exchange;
  };

  bool add(Request& request) {
    auto later = candidates_.lower_bound(request.end_ns);
    auto earlier = std::make_reverse_iterator(later);
    for (;;) {
      const bool has_later = later != candidates_.end() && later->first - request.end_ns <= standard_.most_delay_ns;
      const bool has_earlier = earlier != candidates_.rend() &&
                               earlier->first >= std::max(request.end_ns + standard_.least_delay_ns, request.start_ns);
      if (!has_later && !has_earlier) return false;
      const bool takes_later =
          has_later && (!has_earlier || later->first - request.end_ns < request.end_ns - earlier->first);
      if (take(request, takes_later ? (later++)->second : (earlier++)->second)) return true;
    }
  }

  bool take(Request& request, ArrivalMatcher::Candidate& candidate) {
    if ((candidate.is_taken && !standard_.may_share) || candidate.exchange.state != standard_.state) return false;
    Match match{&request, candidate.exchange};
    if (!standard_.admits(request, match.exchange)) {
      // A request that ended just after this one may have taken the only exchange that fits it.
      const std::vector<Match*> others = standard_.may_share ? std::vector<Match*>() : partners_of(match);
      if (others.empty()) return false;
      std::swap(match.exchange, others.front()->exchange);
    }
    candidate.is_taken = true;
    matches_.push_back(match);
    return true;
  }

  // The matches that could trade exchanges with this one. Both replies follow both ends, or else the times tell them
  // apart.
  std::vector<Match*> partners_of(const Match& match) {
    std::vector<Match*> partners;
    for (Match& other : matches_ | std::views::reverse | std::views::take(kMostNeighbours)) {
      if (other.request->end_ns > match.exchange.replied_ns) break;
      if (&other != &match && standard_.admits(*match.request, other.exchange) &&
          standard_.admits(*other.request, match.exchange))
        partners.push_back(&other);
    }
    return partners;
  }

  // Of the exchanges that it could trade for, a match keeps the one that has its place in the order of the queue.
  void settle(Match& match) {
    const auto turn_of = [](const Match* it) { return std::tuple(it->request->start_ns, it->request->number); };
    std::vector<Match*> alike = partners_of(match);
    const auto ahead = std::ranges::count_if(alike, [&](const Match* it) { return turn_of(it) < turn_of(&match); });
    alike.push_back(&match);
    const auto place = alike.begin() + ahead;
    std::ranges::nth_element(alike, place, {}, [](const Match* it) { return it->exchange.arrived_ns; });
    std::swap(match.exchange, (*place)->exchange);
    Request& request = *match.request;
    const int64_t delay_ns = match.exchange.replied_ns - request.end_ns;
    request.arrived_ns = match.exchange.arrived_ns;
    request.reply_ns = std::max<int64_t>(delay_ns, 0);
    request.outcome = standard_.state == State::kCutOff || delay_ns < 0 ? Outcome::kCutOff : Outcome::kAnswered;
  }

  const Standard& standard_;
  ArrivalMatcher::Candidates& candidates_;
  std::vector<Match> matches_;
};

}  // namespace

void ArrivalMatcher::add(const model::Exchange& exchange) {
  has_exchanges_ = true;
  if (exchange.state == State::kOpen) {
    open_arrivals_ns_.insert(exchange.arrived_ns);
    return;
  }
  exchanges_.emplace(exchange.replied_ns, Candidate{exchange});
  // Two pieces of a capture may turn the same ticks into slightly different times.
  constexpr int64_t kClockErrorNs = 1'000'000;
  const auto last = open_arrivals_ns_.upper_bound(exchange.arrived_ns + kClockErrorNs);
  const auto nearest =
      std::ranges::min_element(open_arrivals_ns_.lower_bound(exchange.arrived_ns - kClockErrorNs), last, {},
                               [&](int64_t ns) { return std::abs(ns - exchange.arrived_ns); });
  if (nearest != last) open_arrivals_ns_.erase(nearest);
}

void ArrivalMatcher::add(const Request& ended) {
  waiting_.push_back(ended);
  began_busy_ = began_busy_ || ended.began_earlier;
}

void ArrivalMatcher::match_unfinished(std::vector<Request*>& unmatched) {
  std::vector<Request*> in_turn = unmatched;
  std::ranges::sort(in_turn, {}, [](const Request* it) { return std::tuple(it->start_ns, it->number); });
  for (Request* request : in_turn) {
    if (!request->is_last_in_slot || open_arrivals_ns_.empty() || *open_arrivals_ns_.begin() > request->start_ns)
      continue;
    request->arrived_ns = open_arrivals_ns_.extract(open_arrivals_ns_.begin()).value();
    request->outcome = Outcome::kUnfinished;
  }
  std::erase_if(unmatched, [](const Request* it) { return it->arrived_ns.has_value(); });
}

void ArrivalMatcher::release(int64_t known_until_ns, const std::function<void(const Request&)>& take) {
  const int64_t settled_ns = std::max<int64_t>(known_until_ns, 0) - kLongestDelayNs;
  const auto ready = std::ranges::partition(waiting_, [&](const Request& it) { return it.end_ns > settled_ns; });
  std::ranges::sort(ready, {}, [](const Request& it) { return std::tuple(-it.end_ns, it.start_ns, it.number); });
  std::vector<Request*> unmatched;
  for (Request& request : ready) {
    if (!request.began_earlier) unmatched.push_back(&request);
  }
  for (const Standard& standard : kSureStandards) Matching(standard, exchanges_).match(unmatched);
  for (const Request& request : ready) {
    if (request.arrived_ns) first_sure_start_ns_ = std::min(first_sure_start_ns_, request.start_ns);
  }
  if (began_busy_) std::erase_if(unmatched, [&](const Request* it) { return it->start_ns < first_sure_start_ns_; });
  match_unfinished(unmatched);
  for (const Standard& standard : kLastResorts) Matching(standard, exchanges_).match(unmatched);

  std::ranges::sort(ready, {}, [](const Request& it) { return std::tuple(it.start_ns, it.number); });
  for (const Request& request : ready) take(request);
  waiting_.erase(ready.begin(), ready.end());
  exchanges_.erase(exchanges_.begin(), exchanges_.lower_bound(settled_ns - kLongestDelayNs));
}

}  // namespace opscope::analyze
