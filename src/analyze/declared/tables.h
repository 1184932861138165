// The tables and findings about a runtime that declares its work.
#pragma once

#include "analyze/declared/sums.h"
#include "analyze/table.h"

namespace opscope::analyze {

Table work_summary_table(const DeclaredSums& sums);
Table marked_phases_table(const DeclaredSums& sums);
Table kernel_calls_table(const DeclaredSums& sums);
Table library_tasks_table(const DeclaredSums& sums);
Table counters_table(const DeclaredSums& sums);
Table jit_cache_table(const DeclaredSums& sums);
Table jit_table(const DeclaredSums& sums);
Table memory_traffic_table(const DeclaredSums& sums);
Table nodes_table(const DeclaredSums& sums);
Table kernel_sequence_table(const DeclaredSums& sums);
Table throughput_table(const DeclaredSums& sums);

std::vector<Finding> declared_findings(const DeclaredSums& sums);

}  // namespace opscope::analyze
