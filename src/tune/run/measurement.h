// What one run achieved, and what disqualifies it.
#pragma once

#include "analyze/profile/profile.h"
#include "tune/compare/compare.h"
#include "tune/load/answers.h"

namespace opscope::tune {

struct Failure {
  std::string id;
  std::string text;

  // Whether it keeps a run from counting as finished.
  bool ends_run() const;
};

struct PhaseTime {
  double total_ns = 0;
  double tokens = 0;
  bool has_unknown_tokens = false;
  std::optional<double> rate_per_request = {};
};

struct Measurement {
  std::string name;  // `run 2`, or a file
  std::vector<Failure> failures;
  std::optional<int64_t> wall_ns;
  std::optional<int64_t> peak_resident_bytes;
  // Under the names that a log prints, and llama.cpp's also as `prefill` and `decode`.
  std::map<std::string, PhaseTime> phases;
  std::optional<Comparison> comparison;
  std::string text;    // its standard output
  std::string output;  // the file that it wrote, on this machine
  flags::Words captures = {};
  std::set<std::string> fallbacks = {};  // each kind, as one line
  bool fell_back_from_device = false;    // rather than merely finding no GPU
  bool saw_gpu = false;
  std::optional<LoadResult> load = {};  // what the clients of a server saw

  // Whether it ran to its end, so that its figures mean something.
  bool finished() const;
  // What the limit is about; nothing if this run does not tell.
  std::optional<double> value_for(const flags::Limit& limit) const;
  // Why there is no such value, and what there is instead.
  std::string why_missing(const flags::Limit& limit) const;

  // A figure that it has already stays.
  void take_from(const analyze::Profile& profile, const flags::GateSpec& gate);
  // `reference` may be null.
  void check_output(const std::string& path, const Output* reference, const flags::GateSpec& gate);
};

// Of a log or a capture. A file in no known form is a failed run, since a program that dies at once leaves one.
Measurement measure_file(const std::string& path, const flags::GateSpec& gate);

}  // namespace opscope::tune
