#include "cli/options/reading.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/options/roofs.h"
#include "cli/options/values.h"
#include "cli/output/terminal.h"

namespace opscope::cli {
namespace {

constexpr const char* kPieceVariable = "OPSCOPE_PIECE_KB";

// Each pass over a file has a line of its own, which vanishes as the pass ends.
std::function<void(double)> showing_progress() {
  return [line = std::make_shared<std::optional<ProgressLine>>()](double done) {
    if (done >= 1) return line->reset();
    (*line ? **line : line->emplace()).show("Reading", done);
  };
}

}  // namespace

std::vector<Option> ReadingFlags::time_options(ToMeans to) {
  return {
      {"--from", "TIME", "Only from this time after the start, such as 1.5s or 250ms; -10s is that long before the end",
       &from_},
      {to == ToMeans::kUntil ? "--until,--to" : "--until", "TIME", "Only up to this time, given likewise", &until_}};
}

std::vector<Option> ReadingFlags::options(ToMeans to) {
  Option phase{"--phase",
               "NAME",
               "Only these phases, which the program marked or are among",
               &phases_,
               {analyze::kPhaseNames.begin(), analyze::kPhaseNames.end()}};
  phase.takes_others = true;
  const std::vector<Option> times = time_options(to);
  return {
      phase,
      {"--context", "N", "Only this context or llama-bench test, by its number in the report", &contexts_},
      times[0],
      times[1],
      {"--name", "PATTERN", "Only ops whose op, tensor or weight contains this, or matches it with * and ?", &name_},
      {"--backend", "NAME", "Only ops and copies of this backend", &backend_},
      {"--weight", "TIME", "What a weight of 1 stands for in folded stacks, such as 1us or 10ms", &stack_weight_},
  };
}

Option ReadingFlags::roof_option() {
  return {"--roof", "ROOF", "A roof such as CPU:memory=40 or CUDA0:f16=800000 (GB/s, GFLOP/s), or a file of them",
          &roofs_};
}

Option ReadingFlags::rpc_server_option() {
  return {"--rpc-server", "FILE",
          "The capture of an RPC server that the run used, whose ops then join it; may be repeated", &rpc_servers_};
}

Option ReadingFlags::rpc_servers_argument() {
  return {"SERVERS", "", "The captures of RPC servers that the run used, whose ops then join it", &rpc_servers_};
}

library::OpenOptions ReadingFlags::parse() const {
  library::OpenOptions options;
  analyze::Filter& filter = options.filter;
  for (const std::string& phase : phases_) filter.phases.emplace_back(phase);
  for (const std::string& list : contexts_) {
    for (const std::string& number : base::split(list, ','))
      filter.contexts.push_back(parse_count("--context", number));
  }
  if (!from_.empty()) filter.from_ns = parse_signed_time_ns("--from", from_);
  if (!until_.empty()) filter.until_ns = parse_signed_time_ns("--until", until_);
  // Where one counts from the start and the other from the end, it depends on the run.
  if (filter.from_ns >= filter.until_ns && (filter.from_ns < 0) == (filter.until_ns < 0))
    throw base::usage_error(from_.empty() ? "--until must be later than the start"
                                          : "--from must be earlier than --until");
  filter.name = name_;
  filter.backend = backend_;
  options.rpc_servers = rpc_servers_;
  if (const int64_t ns = stack_weight_.empty() ? 0 : parse_time_ns("--weight", stack_weight_); ns > 0)
    options.ns_per_weight = static_cast<double>(ns);
  for (const std::string& argument : roofs_)
    std::ranges::copy(roofs_from_argument(argument), std::back_inserter(options.roofs));
  if (const char* size = std::getenv(kPieceVariable); size && *size)
    options.reading.piece_bytes = std::max<size_t>(parse_count(kPieceVariable, size), 1) << 10;
  options.reading.progress = showing_progress();
  return options;
}

}  // namespace opscope::cli
