#include "read/logs/server_messages.h"

#include "read/logs/stated_rates.h"

namespace opscope::read {

// `slot launch_slot_: id  3 | task 12 | processing task`, and later `slot      release: id  3 | task 12 | stop
// processing`.
void ServerMessages::follow_slots(std::string_view line, int64_t line_number) {
  Cursor cursor(line);
  const std::optional<int64_t> slot = cursor.seek(": id") ? cursor.integer() : std::nullopt;
  slot_ = slot && *slot <= INT32_MAX ? std::optional(static_cast<int32_t>(*slot)) : std::nullopt;
  const bool begins = contains(line, "| processing task");
  if (!slot || !(begins || contains(line, "| stop processing"))) return;
  if (begins) open_requests_[task_] = {.first_line = line_number};
  busy_slots_.erase(*slot);
  slots_overlap = slots_overlap || (begins && !busy_slots_.empty());
  if (begins && !slots_overlap) busy_slots_.insert(*slot);
}

// `n_decoded = 247, tg = 19.00 t/s`, with `n_gen` in newer builds, and
// `prompt processing, n_tokens = 4096, progress = 0.50, t = 8.00 s / 512.00 tokens per second`.
bool ServerMessages::take_progress(std::string_view line) {
  if (Cursor cursor(line); cursor.seek("| n_decoded =") || cursor.seek("| n_gen =")) {
    const std::optional<int64_t> tokens = cursor.integer();
    const std::optional<double> rate = cursor.skip(", tg =") ? cursor.number() : std::nullopt;
    const auto answer = tokens && rate && cursor.skip("t/s") ? at_rate("eval so far", *tokens, *rate) : std::nullopt;
    if (answer) under_way[task_].answer = answer;
    return answer.has_value();
  }
  Cursor cursor(line);
  const auto tokens = cursor.seek("| prompt processing, n_tokens =") ? cursor.integer() : std::nullopt;
  const auto total_ns = tokens && cursor.seek(" t =") ? cursor.time_ns() : std::nullopt;
  if (tokens && total_ns) under_way[task_].prompt = timed_tokens("prompt eval so far", *tokens, *total_ns);
  return total_ns.has_value();
}

void ServerMessages::take_cancellation(int64_t task, int64_t line_number) {
  if (!open_requests_.contains(task)) return;
  Cancelled& request = cancelled[task] = {line_number};
  const auto progress = under_way.extract(task);
  if (!progress) return;
  for (const auto& part : {progress.mapped().prompt, progress.mapped().answer})
    request.least_ns += part ? part->total_ns : 0;
}

bool ServerMessages::take(std::string_view line, int64_t line_number) {
  if (Cursor deferral(line); deferral.seek("no slot is available, defer task, id_task ="))
    deferred_tasks.insert(deferral.integer().value_or(-1));
  if (Cursor cancellation(line); cancellation.seek("cancel task, id_task ="))
    take_cancellation(cancellation.integer().value_or(-1), line_number);
  Cursor cursor(line);
  const std::optional<int64_t> task = cursor.seek("| task") ? cursor.integer() : std::nullopt;
  if (!task) return false;
  task_ = *task;
  follow_slots(line, line_number);
  if (contains(line, "forcing full prompt re-processing")) open_requests_[task_].was_read_again = true;
  if (contains(line, "| slot context shift")) ++open_requests_[task_].context_shifts;
  if (contains(line, "| stop processing")) under_way.erase(task_);
  return take_progress(line);
}

model::LoggedRequest ServerMessages::end_request() {
  under_way.erase(task_);
  cancelled.erase(task_);
  const auto open = open_requests_.extract(task_);
  model::LoggedRequest request = open ? open.mapped() : model::LoggedRequest();
  request.slot = slot_;
  return request;
}

}  // namespace opscope::read
