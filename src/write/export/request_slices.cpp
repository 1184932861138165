#include "write/export/request_slices.h"

#include <fmt/format.h>

#include "analyze/tables/tables.h"

namespace opscope::write {
namespace {

constexpr std::string_view kRequestCategory = "opscope.request";

class RequestLanes {
 public:
  RequestLanes(Slices& out, uint32_t first_lane) : out_(out), first_lane_(first_lane) {}

  // The first lane of that name which is free by then. Further ones are numbered.
  uint32_t place(const std::string& name, uint32_t process, int64_t start_ns, int64_t end_ns) {
    std::vector<Lane>& lanes = lanes_[{name, process}];
    auto lane = std::ranges::find_if(lanes, [&](const Lane& it) { return it.busy_until_ns <= start_ns; });
    if (lane == lanes.end()) {
      lane = lanes.insert(lane, {first_lane_ + static_cast<uint32_t>(out_.new_lanes.size())});
      out_.new_lanes.push_back(
          {lane->number, lanes.size() > 1 ? fmt::format("{} ({})", name, lanes.size()) : name, process});
    }
    lane->busy_until_ns = end_ns;
    return lane->number;
  }

 private:
  struct Lane {
    uint32_t number = 0;
    int64_t busy_until_ns = 0;
  };

  Slices& out_;
  uint32_t first_lane_;
  std::map<std::pair<std::string, uint32_t>, std::vector<Lane>> lanes_;
};

std::vector<Argument> arguments_of(const table::Columns& columns, const table::Cells& row) {
  std::vector<Argument> arguments;
  for (size_t i = 0; i < columns.size(); ++i) {
    std::visit(
        [&]<class Value>(const Value& value) {
          if constexpr (!std::is_same_v<Value, std::monostate>) arguments.push_back({columns[i].key, value});
        },
        row[i]);
  }
  return arguments;
}

}  // namespace

Slices slices_of_requests(const analyze::Profile& profile, uint32_t first_lane) {
  // The arguments' keys refer to these.
  static const table::Columns kColumns = analyze::request_columns(false);
  constexpr uint32_t kPromptLabel = 0;
  constexpr uint32_t kAnswerLabel = 1;
  Slices out{{{"prompt", kRequestCategory, {}}, {"answer", kRequestCategory, {}}}, {}, {}, {}};
  RequestLanes lanes(out, first_lane);
  for (const analyze::Request& request : profile.requests.kept) {
    const auto add = [&](uint32_t label, uint32_t lane, int64_t start_ns, int64_t end_ns) {
      if (end_ns > start_ns) out.slices.push_back({start_ns, end_ns - start_ns, label, lane});
    };
    const auto label = static_cast<uint32_t>(out.labels.size());
    out.labels.push_back({fmt::format("request {}", request.number), kRequestCategory,
                          arguments_of(kColumns, analyze::request_cells(request))});
    const uint32_t lane = lanes.place(request.slot ? fmt::format("slot {}", *request.slot) : "requests",
                                      request.process, request.start_ns, request.end_ns);
    add(label, lane, request.start_ns, request.end_ns);
    const int64_t first_token_ns =
        std::clamp(request.first_token_ns, request.start_ns, std::max(request.start_ns, request.end_ns));
    add(kPromptLabel, lane, request.start_ns, first_token_ns);
    add(kAnswerLabel, lane, first_token_ns, request.end_ns);
    if (!request.arrived_ns) continue;
    const int64_t arrived_ns = std::max<int64_t>(*request.arrived_ns, 0);
    out.labels.push_back({fmt::format("request {} waits", request.number), kRequestCategory, {}});
    add(label + 1, lanes.place("queue", request.process, arrived_ns, request.start_ns), arrived_ns, request.start_ns);
  }
  std::ranges::stable_sort(out.slices, {}, &Slice::lane);
  return out;
}

}  // namespace opscope::write
