#include "analyze/live/dashboard.h"

#include <fmt/format.h>

#include "analyze/summary.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/row_set.h"
#include "analyze/tables/tables.h"
#include "base/plural.h"

namespace opscope::analyze {
namespace {

constexpr int64_t kRateSpanNs = 5'000'000'000;

// While a server is busy, a request may be counted this long after its end.
constexpr int64_t kLongestSettlingNs = 20'000'000'000;

double length_ns_of(model::TimeRange time) { return static_cast<double>(time.until_ns - time.from_ns); }

Cell share_of(int64_t part, int64_t whole_count) {
  return ratio(static_cast<double>(part), static_cast<double>(whole_count));
}

}  // namespace

void Dashboard::take(Update update) {
  if (!update.run) return;
  if (!update.run->command.empty()) program_ = model::Process{0, update.run->command, {}}.program();
  exit_status_ = update.run->exit_status;
  lag_ns_ = update.lag_ns;
  // The last minute of a run that has ended stays on the screen.
  if (exit_status_) update.now_ns = std::min(update.now_ns, update.run->wall_ns);
  if (moments_.empty() || update.now_ns > moments_.back().time_ns)
    moments_.push_back({update.now_ns, update.serving.tokens});
  while (moments_.size() > 1 && update.now_ns - moments_[1].time_ns >= kHistoryNs) moments_.pop_front();
  running_ = update.serving.running;
  waiting_ = update.serving.waiting;
  std::ranges::move(update.serving.settled, std::back_inserter(requests_));
  std::erase_if(requests_, [&](const Request& it) { return update.now_ns - it.end_ns > kHistoryNs; });
  for (const auto& [cause, count] : update.lost) lost_ += count;
  if (update.stretch && update.stretch->profile && !update.stretch->profile->totals.empty()) stretch_ = *update.stretch;
  if (update.findings) findings_ = std::move(*update.findings);
}

const Dashboard::Moment& Dashboard::moment_before(int64_t ns) const {
  const auto later = std::ranges::upper_bound(moments_, moments_.back().time_ns - ns, {}, &Moment::time_ns);
  return later == moments_.begin() ? *later : *std::prev(later);
}

// While a program works on, its next stretch is complete within a little more than its usual length.
bool Dashboard::is_stretch_current() const {
  return stretch_.profile && moments_.back().time_ns - stretch_.time.until_ns <= Monitor::kOpStretchNs + kRateSpanNs;
}

bool Dashboard::is_idle() const {
  const TokenCounts& now = moments_.back().tokens;
  const TokenCounts& then = moment_before(kRateSpanNs).tokens;
  const bool has_requests = running_ + waiting_.value_or(0) > 0;
  return is_serving() && !has_requests && now.prompt + now.generated == then.prompt + then.generated &&
         lag_ns_ <= kRateSpanNs;
}

std::string Dashboard::describe_period(model::TimeRange time) const {
  const int64_t age_seconds = (moments_.back().time_ns + lag_ns_ - time.until_ns) / 1'000'000'000;
  const std::string length = ", over " + format_time(length_ns_of(time));
  return has_ended() ? length : fmt::format("{} that ended {} s ago", length, age_seconds);
}

std::string Dashboard::rate_history() const {
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr int64_t kBarNs = 2'000'000'000;
  std::vector<double> rates;
  for (int64_t age_ns = kHistoryNs; age_ns > 0; age_ns -= kBarNs) {
    const Moment& from = moment_before(age_ns);
    const Moment& until = moment_before(age_ns - kBarNs);
    const auto tokens = static_cast<double>(until.tokens.generated - from.tokens.generated);
    rates.push_back(until.time_ns > from.time_ns ? 1e9 * tokens / static_cast<double>(until.time_ns - from.time_ns)
                                                 : 0);
  }
  const double peak = std::ranges::max(rates);
  std::string bars;
  for (const double rate : rates)
    bars += rate > 0 ? kBars[static_cast<size_t>(std::lround(rate / peak * (kBars.size() - 1)))] : "·";
  return fmt::format("Generated in the last minute {} at most {} tokens/s", bars, format_number(peak));
}

Table Dashboard::rates_table() const {
  const Moment& now = moments_.back();
  const Moment& then = moment_before(kRateSpanNs);
  const TokenCounts& old = moment_before(kHistoryNs).tokens;
  const auto per_second = [&](int64_t TokenCounts::*count) {
    return share_of((now.tokens.*count - then.tokens.*count) * 1'000'000'000, now.time_ns - then.time_ns);
  };
  const int64_t cached = now.tokens.cached - old.cached;
  Table table{"now", "Now", {}, {{}}, {}};
  const auto add = [&](Column column, Cell cell) {
    table.columns.push_back(std::move(column));
    table.rows[0].push_back(std::move(cell));
  };
  if (is_serving()) {
    add({"generated", "generated/s", Unit::kNumber}, per_second(&TokenCounts::generated));
    add({"prompt", "prompt/s", Unit::kNumber}, per_second(&TokenCounts::prompt));
    add({"running", "running", Unit::kCount}, running_);
    add({"waiting", "waiting", Unit::kCount}, cell_of(waiting_));
    add({"cached", "from cache", Unit::kShare, 2}, share_of(cached, cached + now.tokens.prompt - old.prompt));
    add({"accepted", "drafts accepted", Unit::kShare, 3},
        share_of(now.tokens.accepted - old.accepted, now.tokens.drafted - old.drafted));
  }
  if (!is_stretch_current() || (is_serving() && running_ == 0)) return table;
  for (const auto& [backend, ns] : busy_ns_by_backend(*stretch_.profile))
    add({backend, backend + " busy", Unit::kShare, 1}, ratio(ns, length_ns_of(stretch_.time)));
  return table;
}

Table Dashboard::phases_table() const {
  Table table{"phases", "Phases", {}, {}, {}};
  if (!is_stretch_current()) return table;
  const Profile& profile = *stretch_.profile;
  table.columns = stage_columns(profile, "name") + Columns{{"graphs", "graphs", Unit::kCount, 1},
                                                           {"total_ns", "time", Unit::kTime},
                                                           {"tokens_per_second", "tokens/s", Unit::kNumber}};
  for (const Stage& stage : profile.stages) {
    const Cell rate = stage.tokens ? share_of(*stage.tokens * 1'000'000'000, stage.waited_ns()) : Cell();
    if (stage.is_work())
      table.rows.push_back(stage_cells(profile, stage) + Cells{stage.graphs, stage.waited_ns(), rate});
  }
  return table;
}

std::string Dashboard::latency_title() const {
  std::string count = base::count_with_noun(requests_.size(), "request") + " ended in the last minute";
  if (has_ended() || running_ == 0) return count;
  int64_t uncounted_ns = kLongestSettlingNs;
  for (const Request& it : requests_) uncounted_ns = std::min(uncounted_ns, moments_.back().time_ns - it.end_ns);
  return fmt::format("{}, until {} s ago", count, (uncounted_ns + lag_ns_) / 1'000'000'000);
}

Table Dashboard::latency_table() const {
  Table table{"latency", latency_title(), {}, {}, {}};
  if (requests_.empty()) return table;
  table.columns = {{"name", ""},
                   {"queue_ns", "queue", Unit::kTime},
                   {"first_token_ns", "first token", Unit::kTime},
                   {"per_token_ns", "per token", Unit::kTime},
                   {"total_ns", "whole", Unit::kTime}};
  table.rows = {{"median"}, {"longest"}};
  if (std::ranges::any_of(requests_, &Request::began_earlier))
    table.notes.emplace_back("Those that began before the recording count only in the time per token.");
  for (const auto latency :
       {&Latencies::queue_ns, &Latencies::first_token_ns, &Latencies::per_token_ns, &Latencies::total_ns}) {
    std::vector<int64_t> times_ns;
    for (const Request& request : requests_) {
      if (const std::optional<int64_t> ns = Latencies(request).*latency) times_ns.push_back(*ns);
    }
    table.rows[0].push_back(times_ns.empty() ? Cell() : whole(base::percentile(times_ns, 0.5)));
    table.rows[1].push_back(times_ns.empty() ? Cell() : whole(base::percentile(times_ns, 1)));
  }
  return table;
}

Report Dashboard::status() const {
  Report report;
  if (moments_.empty()) {
    report.heading = {"opscope top", "The program has computed nothing yet."};
    return report;
  }
  const int64_t seconds = moments_.back().time_ns / 1'000'000'000;
  report.heading = {exit_status_ ? fmt::format("{} · ended with status {}", program_, *exit_status_)
                                 : fmt::format("{} · recorded for {}:{:02}:{:02}", program_, seconds / 3600,
                                               seconds / 60 % 60, seconds % 60)};
  if (is_gone_ && !exit_status_) report.heading = {program_ + " · ended"};
  if (!has_ended() && is_idle()) report.heading[0] += " · idle";
  if (exit_status_ && !stretch_.profile)
    report.notes.push_back(
        {"no-recent-work", "The program computed nothing in its last minute. `opscope report` shows the whole run."});
  if (stretch_.profile) report.heading.push_back(describe_setup(*stretch_.profile));
  if (is_serving()) report.heading.push_back(rate_history());
  if (lost_ > 0) {
    report.notes.push_back({"lost", fmt::format("{} records were lost, so counts and times are too low.",
                                                format_count(static_cast<double>(lost_)))});
  }
  const bool is_late = lag_ns_ > kRateSpanNs;
  if (is_late && !has_ended()) {
    report.notes.push_back(
        {"late",
         fmt::format("No step has ended for {} s. The program is in a long one, or it has been stopped or killed.",
                     lag_ns_ / 1'000'000'000)});
  }
  if (Table rates = rates_table(); !has_ended() && !is_late && !rates.columns.empty())
    report.tables.push_back(std::move(rates));
  report.tables.push_back(is_serving() ? latency_table() : phases_table());
  return report;
}

Report Dashboard::rows(std::string_view by, size_t most) const {
  Report report;
  if (!stretch_.profile) return report;
  Table& table = report.tables.emplace_back(rows_table(*stretch_.profile, grouping_named(by)));
  table.notes.clear();
  if (table.rows.size() > most)
    table.notes = {fmt::format("… and {} more, which a taller window shows", table.rows.size() - most)};
  table.rows.resize(std::min(table.rows.size(), most));
  table.rows_on_screen = most;
  table.title += describe_period(stretch_.time);
  return report;
}

Report Dashboard::findings() const {
  Report report;
  report.findings = findings_.list;
  if (!report.findings.empty()) report.findings_title += describe_period(findings_.time);
  return report;
}

}  // namespace opscope::analyze
