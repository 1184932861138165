// Gathers a runtime's scopes in any state of disorder, and turns them into well-nested spans, splits and ops.
#pragma once

#include <deque>

#include "read/api/node_table.h"

namespace opscope::read {

struct LoggedScope {
  enum class Role : uint8_t { kPlain, kGraph, kKernel };
  static constexpr int64_t kOpen = -1;

  Role role = Role::kPlain;
  model::ScopeKind kind = model::ScopeKind::kTask;  // of a plain one
  model::Direction direction = model::Direction::kHostToHost;
  uint16_t track = 0;
  model::StringId name{};
  model::StringId dtype{};
  uint32_t op_code = 0;
  uint32_t node = model::kNone;
  uint32_t parent = model::kNone;
  int64_t start_ns = 0;
  int64_t end_ns = kOpen;
  int64_t bytes = 0;
  int64_t ops = -1;  // if not known

  bool is(model::ScopeKind wanted) const { return role == Role::kPlain && kind == wanted; }
};

class ScopeLog {
 public:
  // One thread's open scopes, by a number that rises with each begin.
  using Open = std::map<uint64_t, uint32_t>;

  ScopeLog(model::Trace& trace, model::Method method) : trace_(trace), method_(method) {}

  void begin(Open& open, uint64_t number, const LoggedScope& scope);
  // Null if it is not open.
  LoggedScope* end(Open& open, uint64_t number, int64_t now_ns);
  // For work on a device, which has both its times.
  void add_finished(const Open& open, const LoggedScope& scope);
  // Phases and graphs last until `until_ns`, as does everything if the recording was cut off. Others have no known
  // duration and are left out.
  void abandon(Open& open, int64_t until_ns, bool cut_off);

  std::deque<LoggedScope>& scopes() { return scopes_; }

  // Adds everything to the trace, the graph of the nodes too.
  void finish(NodeTable& nodes);

 private:
  void repair_nesting();
  std::vector<bool> find_unmarked_graphs() const;
  void join_graphs_of_other_threads(std::vector<bool>& unmarked);

  model::Trace& trace_;
  model::Method method_;
  std::deque<LoggedScope> scopes_;
};

}  // namespace opscope::read
