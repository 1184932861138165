#include <nlohmann/json.hpp>

#include "write/cells.h"
#include "write/page/page.h"

namespace opscope::write {
namespace {

using Json = nlohmann::json;
using table::Unit;

const char* name_of(Unit unit) {
  switch (unit) {
    case Unit::kText: return "text";
    case Unit::kCount: return "count";
    case Unit::kTime: return "time";
    case Unit::kTimeChange: return "timeChange";
    case Unit::kBytes: return "bytes";
    case Unit::kFlops: return "flops";
    case Unit::kShare: return "share";
    case Unit::kShareBar: return "shareBar";
    case Unit::kChange: return "change";
    case Unit::kValue:
    case Unit::kNumber: return "number";
    case Unit::kMilliseconds: return "milliseconds";
    case Unit::kMicroseconds: return "microseconds";
    case Unit::kThreeDecimals: return "threeDecimals";
    case Unit::kFourDecimals: return "fourDecimals";
  }
  return "number";
}

// Every text that came from a file passes through `of(std::string)`.
class Converter {
 public:
  explicit Converter(const privacy::Identity& identity) : identity_(identity) {}

  Json of(const std::string& text) const {
    return printable(identity_.scrub(privacy::without_folders_of_files(text)), true);
  }
  static Json of(std::monostate /*unknown*/) { return nullptr; }
  static Json of(bool value) { return value; }
  static Json of(int64_t value) { return value; }
  static Json of(double value) {
    return std::abs(value) < 9e15 && value == std::trunc(value) ? Json(static_cast<int64_t>(value)) : Json(value);
  }
  template <class... Types>
  Json of(const std::variant<Types...>& value) const {
    return std::visit([this](const auto& held) { return this->of(held); }, value);
  }
  template <class T>
  Json of(const std::vector<T>& items) const {
    Json list = Json::array();
    for (const T& item : items) list.push_back(of(item));
    return list;
  }
  template <class T>
  Json of(const std::map<std::string, T>& items) const {
    Json object = Json::object();
    for (const auto& [key, item] : items) object[std::string(of(key))] = of(item);
    return object;
  }

  // Column by column, which compresses far better than row by row.
  Json of(const table::Table& table) const {
    Json columns = Json::array();
    for (size_t i = 0; i < table.columns.size(); ++i) {
      const table::Column& column = table.columns[i];
      Json values = Json::array();
      for (const auto& row : table.rows) values.push_back(i < row.size() ? of(row[i]) : Json());
      // The ops in `steps` are columns, named after them.
      columns.push_back({{"key", column.key.starts_with("op:") ? of(column.key) : Json(column.key)},
                         {"header", of(column.header)},
                         {"unit", name_of(column.unit)},
                         {"hidden", column.drop_order == table::Column::kDataOnly},
                         {"values", std::move(values)}});
    }
    return {{"key", table.key},
            {"title", of(table.title)},
            {"notes", of(table.notes)},
            {"hidden", table.data_only},
            {"columns", std::move(columns)}};
  }

  Json of(const table::Finding& finding) const {
    return {{"id", finding.id},
            {"text", of(finding.text)},
            {"advice", of(finding.advice_with_paste())},
            {"cost_ns", finding.cost_ns},
            {"sums_requests", finding.sums_requests},
            {"stage", finding.stage ? Json(*finding.stage) : Json()},
            {"layer", finding.layer ? Json(*finding.layer) : Json()}};
  }

  Json of(const table::Note& note) const { return {{"id", note.id}, {"text", of(note.text)}}; }

  Json of(const table::Report& report) const {
    Json summary = Json::object();
    for (const table::Fact& fact : report.summary) summary[fact.key] = of(fact.value);
    return {{"heading", of(report.heading)},
            {"summary", std::move(summary)},
            {"findings", of(report.findings)},
            {"notes", of(report.notes)},
            {"tables", of(report.tables)}};
  }

  Json of(const analyze::StageView& stage) const {
    return {{"name", of(stage.name)},
            {"phase", of(stage.phase_and_context[0])},
            {"context", of(stage.phase_and_context[1])},
            {"rows_ns", stage.rows_ns},
            {"tables", of(stage.tables)}};
  }

  Json of(const analyze::TimelineRow& row) const {
    return {{"track", of(row.track)},
            {"holds", row.holds},
            {"count", row.spans.size()},
            {"threads", row.thread_work.size()}};
  }

  Json of(const analyze::RunView& run) const {
    return {{"name", of(run.name)},
            {"report", of(run.report)},
            {"data", of(run.data)},
            {"stages", of(run.stages)},
            {"lanes", of(run.rows)}};
  }

  Json of(const std::pair<std::string, table::Report>& diff) const {
    return {{"by", diff.first}, {"report", of(diff.second)}};
  }

 private:
  const privacy::Identity& identity_;
};

}  // namespace

std::string page_json(const Page& page, const privacy::Identity& identity) {
  const Converter convert(identity);
  return Json{{"version", OPSCOPE_VERSION}, {"runs", convert.of(page.runs)}, {"diffs", convert.of(page.diffs)}}.dump();
}

}  // namespace opscope::write
