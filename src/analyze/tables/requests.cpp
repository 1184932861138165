// Requests: each one, the slowest, and percentiles over all.
#include <algorithm>
#include <array>
#include <utility>

#include "analyze/profile/has.h"
#include "analyze/tables/tables.h"
#include "table/units.h"

namespace opscope::analyze {
namespace {

const Requests& requests_of(const Profile& profile) {
  return profile.requests.count > 0 ? profile.requests : profile.logged_requests;
}

// What a log does not say.
Cell unless_logged(const Request& request, Cell value) { return request.log_line > 0 ? Cell() : std::move(value); }

// A log's models go by their names, since it has no table of contexts.
void name_logged_models(const Profile& profile, Table& table) {
  if (profile.logged_requests.count == 0) return;
  const auto context = std::ranges::find(table.columns, "context", &Column::key);
  const auto place = context - table.columns.begin();
  const int drop_order = std::exchange(context->drop_order, Column::kDataOnly);
  table.columns.insert(context,
                       {"model", "model", Unit::kText, drop_order == Column::kDataOnly ? drop_order : Column::kAlways});
  for (Cells& row : table.rows) {
    const auto number = static_cast<size_t>(std::get<int64_t>(row[static_cast<size_t>(place)]));
    row.insert(row.begin() + place, text_or_unknown(profile.catalog.server_logs[number - 1].model));
  }
}

// When it arrived or, if that is not known, when its first batch began.
Cell calendar_time_of(const Request& request) {
  if (!request.zero_unix_ms) return {};
  const int64_t ms = *request.zero_unix_ms + request.arrived_ns.value_or(request.start_ns) / 1'000'000;
  return ms < 0 ? Cell() : table::format_calendar_time(ms);
}

Cells describe_generation(const Request& request) {
  if (request.generated_tokens < 2) return Cells(6);
  const auto total_ns = static_cast<double>(request.generation_ns());
  const double tokens = request.has_rate() ? static_cast<double>(request.generated_tokens - 1) : NAN;
  return {request.generation_ns(),
          whole(total_ns / tokens),
          ratio(1e9 * tokens, total_ns),
          unless_logged(request, whole(request.median_gap_ns)),
          unless_logged(request, whole(request.p99_gap_ns)),
          unless_logged(request, whole(request.longest_gap_ns))};
}

Cells describe_parts(const Request& request) {
  const RequestTimes& times = request.times;
  return {cell_of(request.queue_ns()),
          times.prefill_ns,
          unless_logged(request, times.stalled_ns),
          request.stalled_by ? Cell(request.stalled_by) : Cell(),
          times.decode_ns,
          unless_logged(request, times.drafting_ns),
          request.has_timed_sampling ? Cell(times.sampling_ns) : Cell(),
          unless_logged(request, times.shift_ns),
          cell_of(request.reply_ns)};
}

Cell outcome_of(const Request& request) {
  constexpr std::array kNames = {"answered", "cut off", "unfinished"};
  return request.outcome ? Cell(kNames.at(static_cast<size_t>(*request.outcome))) : Cell();
}

// It is worth a column only if some request was not answered.
Column outcome_column(const Profile& profile) {
  const auto is_answered = [](const Request& it) {
    return it.outcome.value_or(Outcome::kAnswered) == Outcome::kAnswered;
  };
  return {"outcome", "outcome", Unit::kText,
          std::ranges::all_of(requests_of(profile).kept, is_answered) ? Column::kDataOnly : 1};
}

bool serves_several_models(const Profile& profile) { return requests_of(profile).totals.size() > 1; }

}  // namespace

Columns request_columns(bool shows_context) {
  constexpr int kHidden = Column::kDataOnly;
  return {{"request", "request", Unit::kCount},
          {"context", "context", Unit::kCount, shows_context ? 3 : kHidden},
          {"sequence", "slot", Unit::kCount, 4},
          {"started_at", "", Unit::kText, kHidden},
          {"start_ns", "start", Unit::kTime, 5},
          {"log_line", "line", Unit::kCount, 5},
          {"cached_tokens", "cached", Unit::kCount, 3},
          {"prompt_tokens", "prompt", Unit::kCount},
          {"generated_tokens", "generated", Unit::kCount},
          {"drafted_tokens", "", Unit::kCount, kHidden},
          {"accepted_tokens", "", Unit::kCount, kHidden},
          {"context_shifts", "", Unit::kCount, kHidden},
          {"repeated_tokens", "", Unit::kCount, kHidden},
          {"first_new_position", "", Unit::kCount, kHidden},
          {"total_ns", "total", Unit::kTime, 1},
          {"first_token_ns", "first token", Unit::kTime},
          {"generation_ns", "", Unit::kTime, kHidden},
          {"mean_token_ns", "per token", Unit::kTime},
          {"tokens_per_second", "", Unit::kNumber, kHidden},
          {"median_token_ns", "", Unit::kTime, kHidden},
          {"p99_token_ns", "p99", Unit::kTime, 2},
          {"max_token_ns", "max", Unit::kTime, 7},
          {"queue_ns", "", Unit::kTime, kHidden},
          {"prefill_ns", "", Unit::kTime, kHidden},
          {"stalled_ns", "", Unit::kTime, kHidden},
          {"stalled_by", "", Unit::kCount, kHidden},
          {"decode_ns", "", Unit::kTime, kHidden},
          {"drafting_ns", "", Unit::kTime, kHidden},
          {"sampling_ns", "", Unit::kTime, kHidden},
          {"shift_ns", "", Unit::kTime, kHidden},
          {"reply_ns", "", Unit::kTime, kHidden},
          {"batch_share", "of batch", Unit::kShare, 6},
          {"own_ns", "own time", Unit::kTime, 8},
          {"outcome", "", Unit::kText, kHidden}};
}

Cells request_cells(const Request& request) {
  const auto of_prompt = [&](int64_t value) { return request.began_earlier ? Cell() : Cell(value); };
  const auto of_answer = [&](int64_t value) { return request.has_unknown_tokens ? Cell() : Cell(value); };
  const bool was_compared = request.repeated_tokens.has_value();
  return Cells{request.number,
               whole(request.context),
               cell_of(request.slot),
               calendar_time_of(request),
               unless_logged(request, request.start_ns),
               request.log_line > 0 ? Cell(request.log_line) : Cell(),
               unless_logged(request, of_prompt(request.cached_tokens)),
               of_prompt(request.prompt_tokens),
               of_answer(request.generated_tokens),
               request.drafted_tokens,
               of_answer(request.accepted_tokens),
               request.context_shifts,
               was_compared ? of_prompt(request.repeated_tokens.value_or(0)) : Cell(),
               was_compared ? of_prompt(request.first_new_position) : Cell(),
               request.total_ns(),
               of_prompt(request.first_token_ns - request.start_ns)} +
         describe_generation(request) + describe_parts(request) +
         Cells{ratio(request.summed_share, static_cast<double>(request.batches)),
               unless_logged(request, whole(request.own_ns)), outcome_of(request)};
}

Table requests_table(const Profile& profile) {
  Table table{"requests", "Requests, in order", request_columns(serves_several_models(profile)), {}, {}};
  table.columns.back() = outcome_column(profile);
  for (const Request& request : requests_of(profile).kept) table.rows.push_back(request_cells(request));
  table.rows_on_screen = 8;
  if (requests_of(profile).count > std::ssize(table.rows)) {
    table.notes.push_back(fmt::format("These are the {} longest of {} requests; --requests lists them all.",
                                      format_count(static_cast<double>(table.rows.size())),
                                      format_count(static_cast<double>(requests_of(profile).count))));
  }
  name_logged_models(profile, table);
  return table;
}

Table slowest_requests_table(const Profile& profile) {
  constexpr size_t kMostRows = 100;
  const std::vector<Request>& all = requests_of(profile).kept;
  std::vector<const Request*> slowest;
  for (const Request& request : all) slowest.push_back(&request);
  std::ranges::stable_sort(slowest, std::greater(), &Request::total_ns);
  slowest.resize(std::min(slowest.size(), kMostRows));
  // A part that none of them has is not worth a column.
  const auto if_any = [&](int64_t RequestTimes::*part, int drop_order) {
    return std::ranges::any_of(slowest, [&](const Request* it) { return it->times.*part > 0; }) ? drop_order
                                                                                                : Column::kDataOnly;
  };
  Table table{"slowest_requests", "Slowest requests, and where their time went", {}, {}, {}};
  table.columns = {{"request", "request", Unit::kCount},
                   {"context", "context", Unit::kCount, serves_several_models(profile) ? 3 : Column::kDataOnly},
                   {"started_at", "started at", Unit::kText, 5},
                   {"log_line", "line", Unit::kCount, 5},
                   {"prompt_tokens", "prompt", Unit::kCount, 4},
                   {"generated_tokens", "generated", Unit::kCount, 4},
                   {"total_ns", "total", Unit::kTime},
                   {"queue_ns", "queue", Unit::kTime},
                   {"prefill_ns", "prefill", Unit::kTime},
                   {"stalled_ns", "stalled", Unit::kTime, if_any(&RequestTimes::stalled_ns, Column::kAlways)},
                   {"stalled_by", "stalled by", Unit::kCount, if_any(&RequestTimes::stalled_ns, 2)},
                   {"decode_ns", "decode", Unit::kTime},
                   {"drafting_ns", "drafting", Unit::kTime, if_any(&RequestTimes::drafting_ns, 1)},
                   {"sampling_ns", "sampling", Unit::kTime, if_any(&RequestTimes::sampling_ns, 1)},
                   {"shift_ns", "shifts", Unit::kTime, if_any(&RequestTimes::shift_ns, 1)},
                   {"reply_ns", "reply", Unit::kTime, 6},
                   outcome_column(profile)};
  for (const Request* request : slowest) {
    table.rows.push_back(Cells{request->number, whole(request->context), calendar_time_of(*request),
                               request->log_line > 0 ? Cell(request->log_line) : Cell(),
                               request->began_earlier ? Cell() : Cell(request->prompt_tokens),
                               request->has_unknown_tokens ? Cell() : Cell(request->generated_tokens),
                               request->total_ns()} +
                         describe_parts(*request) + Cells{outcome_of(*request)});
  }
  name_logged_models(profile, table);
  table.rows_on_screen = 3;
  table.data_only = !has::clients(profile);
  return table;
}

Table request_times_table(const Profile& profile) {
  const bool has_several = serves_several_models(profile);
  Table table{"request_times",
              fmt::format("Requests: {}", format_count(static_cast<double>(requests_of(profile).count))),
              {},
              {},
              {}};
  table.columns = {{"context", "context", Unit::kCount, has_several ? Column::kAlways : Column::kDataOnly},
                   {"name", "", Unit::kText, Column::kDataOnly},
                   {"label", "time"},
                   {"p50_ns", "median", Unit::kTime},
                   {"p95_ns", "p95", Unit::kTime},
                   {"p99_ns", "p99", Unit::kTime, 1},
                   {"max_ns", "max", Unit::kTime}};
  bool knows_waits = false;
  for (const auto& [context, totals] : requests_of(profile).totals) {
    knows_waits = knows_waits || !totals.queues_ns.empty();
    for (const auto& [name, label, times] :
         {std::tuple("queue", "in the queue", &totals.queues_ns),
          std::tuple("first_token", "then to the first token", &totals.first_tokens_ns),
          std::tuple("token", "per later token", &totals.tokens_ns),
          std::tuple("total", "in all", &totals.totals_ns)}) {
      if (times->empty()) continue;
      table.rows.push_back({whole(context), name, label, whole(times->percentile(0.5)), whole(times->percentile(0.95)),
                            whole(times->percentile(0.99)), whole(times->most())});
    }
  }
  name_logged_models(profile, table);
  if (knows_waits && profile.logged_requests.count > 0)
    table.notes.emplace_back(
        "The queue is what the log's total has beside the prompt and the answer, such as loading.");
  if (!knows_waits)
    table.notes.emplace_back(
        profile.logged_requests.count > 0
            ? "A log leaves out each request's wait for a slot, and counts stalls as its own time."
            : "Arrivals were not seen, so times start at a request's first batch, and leave out its wait for a slot.");
  table.data_only = !has::clients(profile);
  return table;
}

}  // namespace opscope::analyze
