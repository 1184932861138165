// The rows of `report --by`, whatever they are grouped by.
#pragma once

#include <set>

#include "analyze/profile/profile.h"
#include "table/table.h"

namespace opscope::analyze {

struct Row {
  std::string name;
  std::string kind;  // op, copy, other, or what else it is a row of
  std::set<std::string> backends;
  std::set<std::string> methods;
  double calls = 0;
  double total_ns = 0;
  double cold_ns = 0;                  // beside the total
  std::optional<double> own_whole_ns;  // if its share is not of the table's whole
  std::optional<double> wait_ns;
  std::optional<double> self_ns;  // where it is not simply the total less the wait
  std::optional<double> bytes;
  std::optional<double> flops;
  bool cost_unknown = false;
  base::Distribution durations_ns;
  bool has_untimed_calls = false;  // in a file of totals, which may still give the extremes
  std::optional<int64_t> least_ns;
  std::optional<int64_t> most_ns;
  std::vector<Cell> extra;

  void add_cost(const std::optional<Cost>& cost);
};

class RowSet {
 public:
  // Rows of one name stay apart if their `variant` differs.
  size_t index_of(const std::string& name, const std::string& variant, std::string_view kind);
  Row& operator[](size_t index) { return rows_[index]; }
  Row& find(const std::string& name, const std::string& variant, std::string_view kind) {
    return rows_[index_of(name, variant, kind)];
  }

  void share_one_whole() {
    for (Row& row : rows_) row.own_whole_ns.reset();
  }

  // Largest total first, and before all others those with a whole of their own. Rows without `extra` cells get unknowns
  // in the extra columns.
  Table to_table(const std::string& name_header, double whole_ns, const std::vector<Column>& extra_columns = {});

 private:
  std::vector<Row> rows_;
  std::map<std::pair<std::string, std::string>, size_t> index_;
};

// A column of shares that names their whole, as in `share of 961 ms`.
Column share_column(double whole_ns, int drop_order = Column::kAlways);

std::string method_name(model::Method method, bool sampled = false);

}  // namespace opscope::analyze
