// The report for programs. Its keys are a contract: see docs/report.md.
#include <nlohmann/json.hpp>

#include "write/writers.h"

namespace opscope::write {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;

Json json_of(const table::Cell& cell) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return Json(nullptr);
        } else {
          return Json(value);
        }
      },
      cell);
}

template <class T>
Json json_of(const T& value) {
  return Json(value);
}

Json rows_of(const table::Table& table) {
  Json rows = Json::array();
  for (const auto& cells : table.rows) {
    Json& row = rows.emplace_back(Json::object());
    for (size_t i = 0; i < cells.size(); ++i) row[table.columns[i].key] = json_of(cells[i]);
  }
  return rows;
}

}  // namespace

std::string to_json(const table::Report& report, const Style& /*style*/) {
  Json summary = Json::object();
  for (const table::Fact& fact : report.summary) {
    summary[fact.key] = std::visit([](const auto& value) { return json_of(value); }, fact.value);
  }
  Json findings = Json::array();
  for (const table::Finding& finding : report.findings) {
    findings.push_back(
        {{"id", finding.id},
         {"text", finding.advice.empty() ? finding.text : finding.text + " " + finding.advice_with_paste()},
         {"cost_ns", finding.cost_ns},
         {"advice", finding.advice_with_paste()}});
  }
  Json notes = Json::array();
  for (const table::Note& note : report.notes) notes.push_back({{"id", note.id}, {"text", note.text}});

  Json document = {{"schema", kSchema}, {"summary", summary}, {"findings", findings}, {"notes", notes}};
  for (const table::Table& table : report.tables) document[table.key] = rows_of(table);
  return document.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace opscope::write
