// Which HTTP exchange brought a request, and what a load's clients make of a streamed answer.
#include <random>
#include <set>

#include "analyze/serving/arrivals.h"
#include "property.h"
#include "tune/load/answer_stream.h"
#include "tune/load/traffic.h"

namespace opscope {
namespace {

constexpr int64_t kNsPerMs = 1'000'000;

struct ServedRequest {
  analyze::Request request;
  model::Exchange exchange;
};

// Clients that each ask again when they have their answer, and a server that takes requests in only about the order of
// their arrival. No two answers end at once, and each is replied to before the next ends.
std::vector<ServedRequest> simulated_server(uint32_t seed, size_t slots, size_t clients, bool has_texts) {
  std::mt19937 random(seed);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  std::vector<int64_t> free_ns(slots);
  std::multiset<int64_t> arrivals_ns;
  std::set<int64_t> ends_ms;
  while (arrivals_ns.size() < clients) arrivals_ns.insert(below(kNsPerMs));
  std::vector<ServedRequest> served;
  for (int64_t number = 1; number <= 40; ++number) {
    const auto next = std::next(arrivals_ns.begin(), below(std::min<int64_t>(std::ssize(arrivals_ns), 2)));
    int64_t& slot_ns = *std::ranges::min_element(free_ns);
    analyze::Request request{.number = number, .start_ns = std::max(slot_ns, *next) + 1, .prompt_tokens = 5 + below(2)};
    int64_t end_ms = request.start_ns / kNsPerMs + 2 + below(150);
    while (!ends_ms.insert(end_ms).second) ++end_ms;
    slot_ns = request.end_ns = end_ms * kNsPerMs;
    served.push_back({request, {0, *next, request.end_ns + below(kNsPerMs), has_texts ? request.prompt_tokens : 0}});
    arrivals_ns.erase(next);
    arrivals_ns.insert(served.back().exchange.replied_ns + 1);
  }
  return served;
}

std::map<int64_t, int64_t> matched_arrivals_ns(const std::vector<ServedRequest>& served) {
  analyze::ArrivalMatcher matcher;
  for (const ServedRequest& one : served) {
    matcher.add(one.request);
    matcher.add(one.exchange);
  }
  std::map<int64_t, int64_t> arrivals_ns;
  matcher.release(INT64_MAX, [&](const analyze::Request& it) { arrivals_ns[it.number] = it.arrived_ns.value_or(-1); });
  return arrivals_ns;
}

ServedRequest served_at(int64_t number, std::array<int64_t, 4> arrived_started_ended_replied_ms) {
  const auto [arrived, started, ended, replied] = arrived_started_ended_replied_ms;
  return {{.number = number, .start_ns = started * kNsPerMs, .prompt_tokens = 5, .end_ns = ended * kNsPerMs},
          {0, arrived * kNsPerMs, replied * kNsPerMs, 0}};
}

TEST(Arrivals, EachRequestGetsItsOwnThoughTheQueueIsNotQuiteInOrder) {
  expect_for_all([](uint32_t seed, bool has_texts) {
    const auto served =
        simulated_server(seed, *rc::gen::inRange<size_t>(1, 5), *rc::gen::inRange<size_t>(1, 10), has_texts);
    const auto arrivals_ns = matched_arrivals_ns(served);
    for (const auto& [request, exchange] : served) RC_ASSERT(arrivals_ns.at(request.number) == exchange.arrived_ns);
  });
}

TEST(Arrivals, AnswersThatEndTogetherAreToldApartByTheOrderOfTheQueue) {
  const std::map<int64_t, int64_t> expected = {{1, 1 * kNsPerMs}, {2, 2 * kNsPerMs}, {3, 3 * kNsPerMs}};
  EXPECT_EQ(matched_arrivals_ns(
                {served_at(1, {1, 10, 50, 53}), served_at(2, {2, 20, 50, 51}), served_at(3, {3, 30, 50, 52})}),
            expected);
}

TEST(Arrivals, AReplyThatOvertakesAnotherIsNotGivenToTheWrongRequest) {
  const std::map<int64_t, int64_t> expected = {{1, 1 * kNsPerMs}, {2, 20 * kNsPerMs}};
  EXPECT_EQ(matched_arrivals_ns({served_at(1, {1, 10, 55, 56}), served_at(2, {20, 21, 50, 60})}), expected);
}

TEST(Arrivals, AClientThatLeftDoesNotGetTheNextReply) {
  // The server computes one more batch after a client has left. If that one does not stream, it is sent an error.
  for (const auto state : {model::Exchange::State::kCutOff, model::Exchange::State::kReplied}) {
    std::vector<ServedRequest> served = {served_at(1, {1, 10, 50, 45}), served_at(2, {2, 51, 70, 71})};
    served[0].exchange.state = state;
    const std::map<int64_t, int64_t> expected = {{1, 1 * kNsPerMs}, {2, 2 * kNsPerMs}};
    EXPECT_EQ(matched_arrivals_ns(served), expected);
  }
}

TEST(Arrivals, ARequestThatArrivedBeforeTheRecordingGetsNone) {
  std::vector<ServedRequest> served = {served_at(1, {0, 0, 50, 0}), served_at(2, {0, 51, 70, 0}),
                                       served_at(3, {3, 71, 90, 91})};
  served[0].request.began_earlier = true;
  const std::map<int64_t, int64_t> expected = {{1, -1}, {2, -1}, {3, 3 * kNsPerMs}};
  EXPECT_EQ(matched_arrivals_ns(served), expected);
}

TEST(AnswerStream, ReadsTheSameWhereverTheBytesAreCut) {
  expect_for_all([](bool uses_crlf) {
    const int tokens = *rc::gen::inRange(1, 20);
    const std::string end = uses_crlf ? "\r\n\r\n" : "\n\n";
    std::string bytes = ": keep-alive" + end + R"(data: {"choices": [{"delta": {"role": "assistant"}}]})" + end;
    for (int i = 0; i < tokens; ++i) bytes += R"(data: {"choices": [{"delta": {"content": "é\n"}}]})" + end;
    const bool is_whole = *rc::gen::arbitrary<bool>();
    if (is_whole) bytes += R"(data: {"choices": [], "usage": {"prompt_tokens": 7}})" + end + "data: [DONE]" + end;
    tune::AnswerStream stream(0);
    for (std::string_view left = bytes; !left.empty();) {
      const size_t size = std::min(left.size(), *rc::gen::inRange<size_t>(1, 90));
      RC_ASSERT(stream.take(left.substr(0, size), 1));
      left.remove_prefix(size);
    }
    const tune::Answer answer = stream.finish();
    RC_ASSERT(answer.tokens == tokens);
    RC_ASSERT(answer.prompt_tokens == (is_whole ? 7 : 0));
    RC_ASSERT(answer.failure == (is_whole ? "" : "was cut off before its end"));
  });
}

TEST(LoadResult, GivesTheFiguresOfAWorkedExample) {
  // The first tokens take 100, 300 and 200 ms, and the later ones 10 and 40 ms. The last answer has no later token.
  const tune::LoadResult result{{{0, 100 * kNsPerMs, 200 * kNsPerMs, 0, 11},
                                 {0, 300 * kNsPerMs, 500 * kNsPerMs, 0, 6},
                                 {100 * kNsPerMs, 300 * kNsPerMs, 300 * kNsPerMs, 0, 1}}};
  EXPECT_EQ(result.value_of("throughput"), 36);
  EXPECT_EQ(result.value_of("decode"), 50);
  EXPECT_EQ(result.value_of("first_token"), 300 * kNsPerMs);
  EXPECT_EQ(result.value_of("first_token.p50"), 200 * kNsPerMs);
  EXPECT_EQ(result.value_of("token.mean"), 25 * kNsPerMs);
  EXPECT_EQ(result.value_of("token.max"), 40 * kNsPerMs);
}

TEST(LoadAtARate, HasExactlyThatRateAndTheSameGapsEveryTime) {
  expect_for_all([] {
    const size_t count = *rc::gen::inRange<size_t>(2, 300);
    const double rate = *rc::gen::inRange(1, 1000) / 10.0;
    const std::vector<int64_t> times_ns = tune::arrival_times_ns(count, rate);
    RC_ASSERT(times_ns.size() == count && times_ns.front() == 0 && std::ranges::is_sorted(times_ns));
    RC_ASSERT(std::abs(static_cast<double>(times_ns.back()) - 1e9 * static_cast<double>(count - 1) / rate) <= 1);
    RC_ASSERT(times_ns == tune::arrival_times_ns(count, rate));
  });
}

}  // namespace
}  // namespace opscope
