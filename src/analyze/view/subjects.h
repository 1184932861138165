// What spans are about. Spans that would be described alike share one row, which keeps a page small.
#pragma once

#include <unordered_map>

#include "analyze/profile/profile.h"
#include "table/table.h"

namespace opscope::analyze {

class Subjects {
 public:
  // Cells by their column's key. Each key of `report --by` is one, and has the name that the report gives.
  using Facts = std::map<std::string_view, Cell>;

  Subjects();
  uint32_t of(const Facts& facts);
  Table to_table() const;

 private:
  std::vector<std::string_view> keys_;
  // A server's run has hundreds of thousands of subjects, which differ in a cell or two. So each cell is stored once.
  std::map<Cell, uint32_t> cells_;
  std::map<std::vector<uint32_t>, uint32_t> rows_;
};

// Finds the subjects of one catalog's ops, kernels and other spans.
class SpanSubjects {
 public:
  SpanSubjects(Subjects& subjects, NamedOps names) : subjects_(subjects), names_(std::move(names)) {}

  uint32_t of_op(model::GroupId group, uint32_t experts, model::Method method);
  uint32_t of_copy(const model::Copy& copy, model::Method method);
  // The trace must be that catalog. If it was read without its ops, its splits do not say how many they have.
  uint32_t of(const model::Trace& trace, const model::Span& span, bool has_ops);

 private:
  Subjects::Facts describe_op(model::GroupId id, uint32_t experts) const;
  uint32_t of_kernel(const model::Span& op, const model::Span& run);
  uint32_t with_method(Subjects::Facts facts, model::Method method);

  Subjects& subjects_;
  NamedOps names_;
  std::unordered_map<uint64_t, uint32_t> row_of_op_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> row_of_kernel_;
};

// Calls, time and cost of each subject in each stage. It adds up to the report's rows under any key.
Table breakdown_table(const Profile& profile, Subjects& subjects);

}  // namespace opscope::analyze
