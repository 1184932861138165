#include "analyze/serving/logged_requests.h"

#include <algorithm>

namespace opscope::analyze {

Requests requests_in_logs(const std::vector<model::ServerLog>& logs) {
  Requests requests;
  for (uint32_t index = 0; index < logs.size(); ++index) {
    for (const model::LoggedRequest& logged : logs[index].requests) {
      Request& request = requests.kept.emplace_back();
      request.context = index + 1;
      request.slot = logged.slot;
      request.log_line = logged.last_line;
      request.prompt_tokens = logged.prompt_tokens;
      request.generated_tokens = logged.generated_tokens;
      request.drafted_tokens = logged.drafted_tokens;
      request.accepted_tokens = logged.accepted_tokens;
      request.context_shifts = logged.context_shifts;
      request.times = {.prefill_ns = logged.prompt_ns, .decode_ns = logged.generation_ns};
      request.first_token_ns = logged.prompt_ns;
      request.end_ns = logged.prompt_ns + logged.generation_ns;
      if (logged.total_ns > 0) request.arrived_ns = std::min<int64_t>(request.end_ns - logged.total_ns, 0);
    }
  }
  std::ranges::stable_sort(requests.kept, {}, &Request::log_line);
  for (Request& request : requests.kept) {
    request.number = ++requests.count;
    requests.totals[request.context].add(request);
  }
  return requests;
}

}  // namespace opscope::analyze
