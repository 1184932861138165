#include <gtest/gtest.h>

#include "analyze/layout/layout.h"
#include "analyze/view/series.h"
#include "analyze/view/view.h"
#include "property.h"
#include "trace_builder.h"

namespace opscope {
namespace {

analyze::RunView view_of(const TraceBuilder& builder, size_t max_spans) {
  return make_view(builder.run(), builder.run().sum_up(analyze::wanted_for_view()), max_spans);
}

size_t count_spans(const analyze::RunView& view, std::string_view holds) {
  size_t count = 0;
  for (const analyze::TimelineRow& row : view.rows) count += row.holds == holds ? row.spans.size() : 0;
  return count;
}

const table::Table& data_of(const analyze::RunView& view, std::string_view key) {
  return *std::ranges::find(view.data, key, &table::Table::key);
}

// Each token is three spans and its ops, which take 10 ns each but for those of the slow token.
void add_tokens(TraceBuilder& builder, int tokens, size_t ops, int slow_token = -1) {
  const uint32_t group = builder.group({builder.node("ADD", "sum", {8, 1, 1, 1}, {})});
  for (int token = 0; token < tokens; ++token) {
    builder.batch(1, token);
    builder.split("CPU", std::vector<TraceBuilder::Op>(ops, {group, token == slow_token ? 50 : 10}));
  }
}

TEST(View, LaysAnySpansOutOnceEachWithoutOverlap) {
  expect_for_all([] {
    TraceBuilder builder;
    add_tokens(builder, *rc::gen::inRange(1, 6), *rc::gen::inRange<size_t>(1, 30));
    std::multiset<std::pair<int64_t, int64_t>> missing;
    for (model::Span& op : builder.trace.ops) {
      op.start_ns = *rc::gen::inRange(0, 100);
      op.duration_ns = *rc::gen::inRange(0, 40);
      missing.emplace(op.start_ns, op.duration_ns);
    }
    for (const analyze::TimelineRow& row : view_of(builder, SIZE_MAX).rows) {
      int64_t end_ns = 0;
      for (const analyze::RowSpan& span : row.spans) {
        RC_ASSERT(span.start_ns >= std::exchange(end_ns, span.start_ns + span.duration_ns));
        if (row.holds == "ops") RC_ASSERT(!missing.extract({span.start_ns, span.duration_ns}).empty());
      }
    }
    RC_ASSERT(missing.empty());
  });
}

TEST(View, KeepsToAnyLimitAndMarksJustWhatItLeavesOut) {
  expect_for_all([] {
    TraceBuilder builder;
    add_tokens(builder, *rc::gen::inRange(1, 20), *rc::gen::inRange<size_t>(1, 60));
    const size_t limit = *rc::gen::inRange<size_t>(1, 600);
    const size_t all = builder.trace.spans.size() + builder.trace.ops.size();
    const analyze::RunView view = view_of(builder, limit);
    const size_t kept = count_spans(view, "spans") + count_spans(view, "ops");
    RC_ASSERT(kept <= limit);
    RC_ASSERT(all > limit || kept == all);
    RC_ASSERT(limit < 50 || kept >= std::min(all, limit * 3 / 4));
    RC_ASSERT((kept < all) == (std::ranges::count(view.report.notes, "detail-left-out", &table::Note::id) == 1));

    size_t in_gaps = 0;
    for (const auto& gap : data_of(view, "left_out").rows) {
      for (const model::Span& op : builder.trace.ops)
        in_gaps += op.start_ns >= std::get<int64_t>(gap[0]) && op.start_ns < std::get<int64_t>(gap[1]) ? 1 : 0;
    }
    RC_ASSERT(in_gaps + count_spans(view, "ops") == builder.trace.ops.size());
  });
}

TEST(View, KeepsTheSlowestTokenAndSpreadsTheRest) {
  TraceBuilder builder;
  add_tokens(builder, 100, 100, 37);
  const analyze::RunView view = view_of(builder, 300 + 1000);
  const auto& ops = std::ranges::find(view.rows, "ops", &analyze::TimelineRow::holds)->spans;
  EXPECT_EQ(ops.size(), 1000U);
  EXPECT_EQ(std::ranges::count(ops, 50, &analyze::RowSpan::duration_ns), 100);
  for (const auto& gap : data_of(view, "left_out").rows)
    EXPECT_LT(std::get<int64_t>(gap[1]) - std::get<int64_t>(gap[0]), 20 * 1000);
}

// Out of order too, as the first spans of a piece may be.
TEST(Layout, SpansOnOneLaneNestOrLieApart) {
  expect_for_all([](const std::vector<std::pair<uint8_t, uint8_t>>& starts_and_durations) {
    analyze::LanePacker packer;
    std::vector<std::pair<model::TimeRange, analyze::LanePacker::Place>> placed;
    for (const auto& [start_ns, duration_ns] : starts_and_durations) {
      const model::TimeRange span{start_ns, start_ns + duration_ns};
      const analyze::LanePacker::Place place = packer.place(span.from_ns, span.until_ns);
      for (const auto& [earlier, its_place] : placed) {
        if (its_place.lane != place.lane || earlier.until_ns <= span.from_ns) continue;
        RC_ASSERT(earlier.from_ns <= span.from_ns && span.until_ns <= earlier.until_ns &&
                  its_place.depth < place.depth);
      }
      placed.emplace_back(span, place);
    }
  });
}

TEST(View, ThinsASeriesWithoutLosingItsPeak) {
  expect_for_all([] {
    const auto values = *rc::gen::nonEmpty<std::vector<int>>();
    const size_t most = *rc::gen::inRange<size_t>(1, 20);
    const auto value_of = [&](size_t i) { return values[i]; };
    const std::vector<size_t> peaks = analyze::peaks_among(values.size(), most, value_of);
    RC_ASSERT(peaks.size() <= most && std::ranges::is_sorted(peaks));
    RC_ASSERT(value_of(std::ranges::max(peaks, {}, value_of)) == std::ranges::max(values));
  });
}

}  // namespace
}  // namespace opscope
