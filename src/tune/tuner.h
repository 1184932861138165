// Searches a real program's flags, and freezes the winner as a preset.
#pragma once

#include "os/outputs.h"
#include "tune/request.h"
#include "tune/run/llama_bench.h"
#include "tune/run/runner.h"
#include "tune/search/journal.h"
#include "tune/search/space.h"

namespace opscope::tune {

// Each path is empty unless that file was written.
struct SavedPreset {
  std::string path;
  std::string private_path;
};

class Tuner {
 public:
  // Settles the objective, the flags and the output check, which may take a few short runs.
  Tuner(TuneRequest request, const flags::Registry& registry);

  // Keeps its progress if it is interrupted.
  SearchResult run();
  // Records the baseline and the winner, and compares them op by op. Throws if it cannot.
  table::Report explain(const SearchResult& result);
  // Writes it, with its reference output and its private values beside it.
  SavedPreset save_preset(const SearchResult& result, const os::Destination& destination, os::Outputs& outputs);
  void forget_progress() { journal_.remove(); }

  // A cost as the objective's own figure.
  flags::Limit figure(double cost) const;
  const Space& space() const { return space_; }
  const flags::Disclosure& disclosure() const { return disclosure_; }
  bool checks_output() const { return !request_.gate.output.empty() || request_.compares_text; }
  // The limit on speed that the baseline breaks, in words; empty if it meets them all.
  std::string baseline_excess() const { return journal_.fact(Journal::kExcess).value_or(""); }
  const flags::Load& load() const { return request_.gate.load; }
  bool checks_fit() const { return bench_.has_value(); }

 private:
  flags::Launch measured_launch(const Candidate& candidate) const;
  void excuse_the_baselines_fallbacks(const Candidate& candidate, Measurement& run);
  std::string why_too_large(const Candidate& candidate, std::optional<int64_t> peak_bytes) const;
  std::string why_too_slow(const Measurement& run) const;
  Trial weigh(const Candidate& candidate, Trial trial) const;
  void take_back_handicap(SearchResult& result) const;
  void settle_load();
  bool can_forecast();
  Trial measure(const Candidate& candidate, bool is_for_forecasts);
  Trial verify(const Candidate& candidate);
  Trial recall_or(const Candidate& candidate, const std::string& turn, const std::function<Trial()>& run);
  std::string check_text(const std::string& text);
  bool baseline_falls_back() const;
  int64_t timeout_ns() const;
  std::string identity();
  void announce_candidates();
  void open_kept_folder_once();
  std::string reference_path() const;

  TuneRequest request_;
  const flags::Registry& registry_;
  flags::Disclosure disclosure_;
  std::string program_;
  Runner runner_;
  std::optional<LlamaBench> bench_;
  Space space_;
  Journal journal_;
  double spent_seconds_ = 0;
  double longest_baseline_seconds_ = 0;
  size_t runs_ = 0;
};

// `diff` may be null.
table::Report tune_report(const Tuner& tuner, const SearchResult& result, const table::Report* diff,
                          const SavedPreset& saved);

}  // namespace opscope::tune
