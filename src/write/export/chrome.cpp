// The Chrome Trace Event format, an event to a line.
#include <fmt/format.h>

#include "write/export/counters.h"
#include "write/export/export.h"
#include "write/export/slices.h"

namespace opscope::write {
namespace {

// In microseconds, to the nanosecond.
std::string microseconds(int64_t ns) {
  return fmt::format("{}{}.{:03}", ns < 0 ? "-" : "", std::abs(ns) / 1000, std::abs(ns) % 1000);
}

struct AsJson {
  std::string operator()(const std::string& text) const { return json_string(text); }
  std::string operator()(const std::vector<std::string>& list) const {
    std::string items;
    for (const std::string& item : list) items += (items.empty() ? "" : ",") + json_string(item);
    return "[" + items + "]";
  }
  std::string operator()(auto number) const { return fmt::format("{}", number); }
};

// Up to the end of its last argument.
std::string members_of(const Label& label) {
  std::string text = fmt::format(R"("name":{},"cat":"{}","args":{{)", json_string(label.name), label.category);
  for (const Argument& argument : label.arguments)
    text +=
        fmt::format(R"({}"{}":{})", text.back() == '{' ? "" : ",", argument.key, std::visit(AsJson(), argument.value));
  return text;
}

// `places` has the process and thread of each lane so far.
void add_slices(const model::Catalog& catalog, const Slices& piece, std::vector<std::string>& places, Output& output) {
  const auto out = std::back_inserter(output.text);
  for (const NamedLane& lane : piece.new_lanes) {
    // A thread's number must not be that of another process.
    constexpr size_t kFirstTid = size_t{1} << 24;
    places.push_back(fmt::format(R"("pid":{},"tid":{})", pid_of(catalog, lane.process), kFirstTid + places.size()));
    fmt::format_to(out,
                   ",\n"
                   R"({{"ph":"M",{},"name":"thread_name","args":{{"name":{}}}}})",
                   places.back(), json_string(lane.name));
  }

  std::vector<std::string> members;
  for (const Label& label : piece.labels) members.push_back(members_of(label));
  auto launch = piece.launches.begin();
  for (uint32_t index = 0; index < piece.slices.size(); ++index) {
    const Slice& slice = piece.slices[index];
    const std::string where = fmt::format(R"({},"ts":{})", places[slice.lane], microseconds(slice.start_ns));
    fmt::format_to(out,
                   ",\n"
                   R"({{"ph":"X",{},"dur":{},{})",
                   where, microseconds(slice.duration_ns), members[slice.label]);
    if (slice.op != Slice::kNoId)
      fmt::format_to(out, R"({}"op_id":{})", output.text.back() == '{' ? "" : ",", slice.op);
    output.text += "}}";
    for (; launch != piece.launches.end() && launch->first == index; ++launch)
      fmt::format_to(out,
                     ",\n"
                     R"({{"ph":"s",{},"id":{},"name":"launch","cat":"flow"}})",
                     where, launch->second);
    if (slice.flow != Slice::kNoId)
      fmt::format_to(out,
                     ",\n"
                     R"({{"ph":"f","bp":"e",{},"id":{},"name":"launch","cat":"flow"}})",
                     where, slice.flow);
    output.flush_if_large();
  }
}

}  // namespace

void to_chrome(const Exported& exported, Output& output) {
  require_timeline(exported.profile, output);
  const model::Catalog& catalog = exported.profile.catalog;
  const auto out = std::back_inserter(output.text);
  output.text = R"({"displayTimeUnit":"ns","traceEvents":[)";
  for (uint32_t process = 0; process < std::max<size_t>(catalog.run.processes.size(), 1); ++process) {
    fmt::format_to(out, R"({}{{"ph":"M","pid":{},"name":"process_name","args":{{"name":{}}}}})", process ? ",\n" : "\n",
                   pid_of(catalog, process), json_string(process_name(catalog, process)));
  }
  std::vector<std::string> places;
  for_each_piece_of_slices(exported, DerivedLanes::kLeftOut,
                           [&](const Slices& piece) { add_slices(catalog, piece, places, output); });
  for (const Series& series : counters_of(exported.profile)) {
    const std::string head =
        fmt::format(R"("ph":"C","pid":{},"name":{})", pid_of(catalog, series.process), json_string(series.name));
    for (const model::CounterSample& sample : series.samples) {
      fmt::format_to(out,
                     ",\n"
                     R"({{{},"ts":{},"args":{{"{}":{}}}}})",
                     head, microseconds(sample.time_ns), series.in_bytes ? "bytes" : "value", sample.value);
      output.flush_if_large();
    }
  }
  output.text += "\n]}\n";
}

}  // namespace opscope::write
