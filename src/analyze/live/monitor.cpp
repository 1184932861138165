#include "analyze/live/monitor.h"

#include <utility>

#include "analyze/findings/findings.h"

namespace opscope::analyze {
namespace {

// A server's first stretch may hold nothing but its warm-up, which says nothing of the work that follows.
std::vector<Finding> findings_of_work(const Profile& profile) {
  return std::ranges::any_of(profile.stages, &Stage::is_work) ? find_findings(profile) : std::vector<Finding>();
}

}  // namespace

std::map<std::string, double> busy_ns_by_backend(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  std::map<std::string, double> busy_ns;
  for (const OpTotal& total : profile.totals) {
    busy_ns[catalog.strings[profile.group_of(total).backend]] +=
        total.total_ns + total.cold_ns - (total.on_device ? total.wait_ns : 0);
  }
  for (const Stage& stage : profile.stages) {
    for (const auto& [backend, ns] : stage.untimed_ns) busy_ns[catalog.strings[backend]] += static_cast<double>(ns);
  }
  return busy_ns;
}

Latencies::Latencies(const Request& request) : queue_ns(request.queue_ns()) {
  if (request.has_rate()) per_token_ns = request.generation_ns() / (request.generated_tokens - 1);
  if (request.began_earlier) return;
  if (request.generated_tokens > 0)
    first_token_ns = request.first_token_ns - request.arrived_ns.value_or(request.start_ns);
  total_ns = request.total_ns();
}

void Monitor::Stretches::add(const Selection& selection, int64_t until_ns) {
  const auto first = std::ranges::find_if(selection.timeline.steps, &Step::is_own);
  if (!from_ns_ && first != selection.timeline.steps.end()) from_ns_ = first->start_ns;
  if (!from_ns_) return;
  if (!summer_) summer_.emplace();
  summer_->add(selection);
  added_until_ns_ = until_ns;
}

std::optional<Stretch> Monitor::Stretches::finish_if_due(int64_t now_ns, bool is_idle) {
  if (!from_ns_ || (now_ns - *from_ns_ < length_ns_ && !(is_idle && summer_))) return std::nullopt;
  Stretch stretch{{*from_ns_, now_ns}, nullptr};
  if (summer_) stretch = {{*from_ns_, added_until_ns_}, std::make_shared<const Profile>(summer_->finish())};
  summer_.reset();
  from_ns_ = now_ns;
  length_ns_ = std::min(2 * length_ns_, usual_ns_);
  return stretch;
}

Update Monitor::update(int64_t clock_ns) {
  const model::News news = source_(clock_ns);
  Update update;
  const bool is_idle = !news.piece && news.known_until_ns > now_ns_;
  update.now_ns = now_ns_ = news.known_until_ns;
  update.lag_ns = news.lag_ns;
  if (news.piece) {
    const Selection selection(news.piece, timelines_.build(*news.piece), all_);
    requests_.add(selection.trace, selection.timeline, all_);
    for_ops_.add(selection, now_ns_);
    for_findings_.add(selection, now_ns_);
    run_ = news.piece->run;
    update.lost = run_->lost;
    update.is_behind = true;
  }
  if (!run_) return update;
  update.run = &*run_;
  // After the end, no request has to be given time to go on.
  const bool is_over = is_idle && run_->exit_status;
  update.serving = requests_.stand_at(now_ns_ + (is_over ? kFindingStretchNs : 0), run_->processes);
  update.stretch = for_ops_.finish_if_due(now_ns_, is_idle);
  if (const std::optional<Stretch> stretch = for_findings_.finish_if_due(now_ns_, false))
    update.findings = {stretch->time, stretch->profile ? findings_of_work(*stretch->profile) : std::vector<Finding>()};
  return update;
}

}  // namespace opscope::analyze
