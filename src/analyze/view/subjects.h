// What spans are about. Spans that would be described alike share one row, which keeps a page small.
#pragma once

#include <unordered_map>

#include "analyze/profile.h"
#include "analyze/table.h"

namespace opscope::analyze {

class Subjects {
 public:
  // Cells by their column's key. Each key of `report --by` is one, and has the name that the report gives.
  using Facts = std::map<std::string_view, Cell>;

  explicit Subjects(const Profile& profile) : profile_(profile) {}

  uint32_t of(const model::Span& span);
  uint32_t of(const Facts& facts);
  Table to_table() const;

 private:
  Facts describe(const model::Span& span) const;
  Facts describe_op(const model::Span& op) const;

  const Profile& profile_;
  std::map<Facts, uint32_t> rows_;
  std::unordered_map<uint64_t, uint32_t> row_of_op_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> row_of_kernel_;
};

// Calls, time and cost of each subject in each stage. It adds up to the report's rows under any key.
Table breakdown_table(const Profile& profile, Subjects& subjects);

}  // namespace opscope::analyze
