// An instrumented runtime's kernels and scopes, filtered and summed up once for its tables and findings.
#pragma once

#include "analyze/pieces/selection.h"

namespace opscope::analyze {

struct Calls {
  int64_t count = 0;
  double total_ns = 0;
  double bytes = 0;
  std::optional<double> ops = 0;  // unknown if any call's are
};

// All calls of one kernel with one dtype on one backend.
struct KernelSum {
  std::string name;
  std::string dtype;
  std::string backend;
  Calls all;
  Calls warm;
  double compile_ns = 0;
  double self_ns = 0;

  double net_ns() const { return all.total_ns - compile_ns; }
};

// All scopes of one kind, name and dtype.
struct ScopeSum {
  model::ScopeKind kind = model::ScopeKind::kTask;
  std::string name;
  std::string dtype;
  Calls all;
  double self_ns = 0;

  bool is_jit() const { return kind == model::ScopeKind::kJitLookup || kind == model::ScopeKind::kJitCompile; }
  bool is_library() const { return kind == model::ScopeKind::kTask || kind == model::ScopeKind::kCopy; }
};

struct ScopeSums {
  std::vector<KernelSum> kernels;  // both largest first
  std::vector<ScopeSum> scopes;
  int64_t kernel_span_ns = 0;
  double kernel_ns = 0;
  double compile_in_kernels_ns = 0;
  double library_ns = 0;
  double library_self_ns = 0;
  double compile_ns = 0;
  // By process, since each has a cache of its own, and then by name and dtype.
  std::map<std::tuple<uint32_t, std::string, std::string>, Calls> compilations;
  Calls copies;  // whatever the filter
  // By the selection's stage: compilations in its graphs, but not in their kernels.
  std::map<uint32_t, double> compile_between_kernels_ns;
};

ScopeSums sum_scopes(const Selection& selection);

// For each of the trace's scopes, whether the filter admits it.
std::vector<bool> admitted_scopes(const Selection& selection);

bool is_float_type(std::string_view dtype);

}  // namespace opscope::analyze
