#include "record/ggml/sampler.h"

#include <utility>

namespace opscope::record::ggml {

void Sampler::begin_graph(uint64_t graph_serial, int64_t now_ns) {
  const double period_ns = graph_serial_ == UINT64_MAX ? 0 : static_cast<double>(now_ns - graph_start_ns_);
  debt_ns_ = std::max(debt_ns_ - budget_.time_share * period_ns, 0.0);
  spare_bytes_ = std::min(spare_bytes_ + budget_.bytes_per_second * period_ns / 1e9, budget_.most_saved_bytes);
  has_time_ = debt_ns_ == 0;
  has_bytes_ = spare_bytes_ >= 0;
  graph_serial_ = graph_serial;
  graph_start_ns_ = now_ns;
}

Sampler::Choice Sampler::choose(uint64_t kind, uint64_t graph_serial, int64_t now_ns) {
  if (graph_serial != graph_serial_) begin_graph(graph_serial, now_ns);
  // A program with more kinds than the table holds is left to the budget, or its first samples would have no end.
  coverage_ = kinds_.find(kind);
  const bool is_overdue = coverage_ && now_ns - coverage_->sampled_at_ns >= kOverdueNs;
  choice_ = coverage_ && coverage_->samples < budget_.first_samples ? Choice::kFirst
            : has_time_ && (has_bytes_ || is_overdue)               ? Choice::kAffordable
                                                                    : Choice::kSkip;
  follows_skipped_graph_ = !coverage_ || std::exchange(coverage_->was_skipped, choice_ == Choice::kSkip);
  return choice_;
}

void Sampler::count_sample() {
  if (!coverage_) return;
  coverage_->samples += coverage_->samples < budget_.first_samples ? 1 : 0;
  coverage_->sampled_at_ns = graph_start_ns_;
}

// The first runs of a kind also load or compile its kernels, and charging for that would leave no warm sample.
void Sampler::charge(SampleCost cost) {
  if (choice_ == Choice::kFirst) return;
  debt_ns_ += cost.ns;
  spare_bytes_ -= cost.bytes;
}

}  // namespace opscope::record::ggml
