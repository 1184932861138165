#include "analyze/phases/requests.h"

#include <algorithm>

#include "analyze/naming/command_line.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

Cells describe_generation(const Request& request) {
  if (request.answers < 2) return Cells(5);
  const int64_t total_ns = request.last_answer_ns - request.first_answer_ns;
  return {total_ns, whole(static_cast<double>(total_ns) / static_cast<double>(request.generated_tokens - 1)),
          whole(request.median_gap_ns), whole(request.p99_gap_ns), whole(request.longest_gap_ns)};
}

}  // namespace

Table requests_table(const Profile& profile) {
  Table table{"requests", "Requests", {}, {}, {}};
  table.columns = {{"request", "request", Unit::kCount},
                   {"context", "context", Unit::kCount, profile.has_several_contexts() ? 3 : Column::kDataOnly},
                   {"sequence", "slot", Unit::kCount, 4},
                   {"start_ns", "start", Unit::kTime, 5},
                   {"cached_tokens", "cached", Unit::kCount, 3},
                   {"prompt_tokens", "prompt", Unit::kCount},
                   {"generated_tokens", "generated", Unit::kCount},
                   {"first_token_ns", "first token", Unit::kTime},
                   {"generation_ns", "", Unit::kTime, Column::kDataOnly},
                   {"mean_token_ns", "per token", Unit::kTime},
                   {"median_token_ns", "", Unit::kTime, Column::kDataOnly},
                   {"p99_token_ns", "p99", Unit::kTime, 1},
                   {"max_token_ns", "max", Unit::kTime, 7},
                   {"batch_share", "of batch", Unit::kShare, 2},
                   {"own_ns", "own time", Unit::kTime, 6}};
  bool shares_batches = false;
  for (const Request& request : profile.requests.kept) {
    const auto of_prompt = [&](int64_t value) { return request.began_earlier ? Cell() : Cell(value); };
    const double share = request.summed_share / static_cast<double>(request.batches);
    shares_batches = shares_batches || share < 1;
    table.rows.push_back(Cells{request.number, whole(request.context), whole(request.sequence), request.start_ns,
                               of_prompt(request.cached_tokens), of_prompt(request.prompt_tokens),
                               request.generated_tokens,
                               request.answers == 0 ? Cell() : of_prompt(request.first_answer_ns - request.start_ns)} +
                         describe_generation(request) + Cells{share, whole(request.own_ns)});
  }
  const auto serves = [](const model::Process& process) {
    return CommandLine(process.command).program().find("server") != std::string::npos;
  };
  table.data_only = !shares_batches && std::ranges::none_of(profile.catalog.run.processes, serves);
  table.rows_on_screen = 8;
  table.notes.emplace_back("Times start at a request's first batch, so they leave out its wait for a slot.");
  if (profile.requests.count > std::ssize(table.rows)) {
    table.notes.push_back(fmt::format("These are the {} longest of {} requests; --top 0 lists them all.",
                                      format_count(static_cast<double>(table.rows.size())),
                                      format_count(static_cast<double>(profile.requests.count))));
  }
  return table;
}

}  // namespace opscope::analyze
