// The tables of a run's database, and how they are filled. docs/query.md describes each column.
#pragma once

#include "write/export/export.h"
#include "write/sql/database.h"

namespace opscope::write {

void create_tables(Database& database);

// Which of them are to be filled.
class ChosenTables {
 public:
  ChosenTables() = default;  // all
  explicit ChosenTables(std::set<std::string> names) : names_(std::move(names)) {}

  bool has_any(std::initializer_list<const char*> names) const {
    return !names_ || std::ranges::any_of(names, [&](const char* name) { return names_->contains(name); });
  }
  bool need_each_op() const {
    return has_any({"nodes", "runs", "kernels", "thread_runs", "samples", "critical_path", "device_waits"});
  }
  // Each op's weight comes from the sums, so those have ops whenever the timeline does.
  bool need_ops() const { return need_each_op() || has_any({"run", "findings"}); }
  // Empty for a table that is not chosen.
  Database::Inserter inserter(Database& database, const char* name, size_t columns) const {
    return has_any({name}) ? database.inserter(name, columns) : nullptr;
  }

 private:
  std::optional<std::set<std::string>> names_;
};

// The profile needs its ops only if the tables do.
void fill_tables(const Exported& exported, const ChosenTables& chosen, Database& database);
// The part of that which has a row for each step, span or op.
void fill_timeline_tables(const Exported& exported, const ChosenTables& chosen, Database& database);

using table::cell_of;

}  // namespace opscope::write
