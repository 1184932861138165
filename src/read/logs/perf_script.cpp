// The output of `perf script`. A sample is a line such as
//
//   llama-bench  812 [001] 51.004310:     250000 cpu-clock:
//
// and then its frames from the innermost out, each as `7f3a1c ggml_barrier+0x4c (/usr/lib/libggml-cpu.so)`. Without
// call graphs, the one frame is on the sample's own line.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "read/input/limits.h"
#include "read/logs/log_reader.h"

namespace opscope::read {
namespace {

struct SampleLine {
  std::string_view command;
  std::string_view event;
  std::optional<int64_t> period;
  std::string_view rest;
};

bool consists_of(std::string_view word, std::string_view letters) {
  return !word.empty() && word.find_first_not_of(letters) == std::string_view::npos;
}

std::string_view take_last_word(std::string_view& text) {
  text = trim(text);
  const size_t start = text.find_last_of(" \t") + 1;
  const std::string_view word = text.substr(start);
  text = trim(text.substr(0, start));
  return word;
}

// A command's name may hold spaces, so the line is taken apart from its time outwards.
std::optional<SampleLine> parse_sample_line(std::string_view line) {
  constexpr size_t kLatestColon = 80;
  for (size_t colon = line.find(':'); colon < kLatestColon; colon = line.find(':', colon + 1)) {
    std::string_view head = line.substr(0, colon);
    const std::string_view time = take_last_word(head);
    if (!consists_of(time, "0123456789.") || !contains(time, ".")) continue;
    std::string_view thread = take_last_word(head);
    if (consists_of(thread, "[0123456789]") && thread.starts_with('[')) thread = take_last_word(head);
    if (!consists_of(thread, "0123456789/-") || head.empty()) return std::nullopt;
    const std::string_view rest = trim(line.substr(colon + 1));
    Cursor tail(rest);
    const std::optional<int64_t> period = tail.integer();
    const std::string_view event = tail.word();
    // With -F, the period and the event may be left out.
    if (!event.ends_with(':')) return SampleLine{head, "samples", std::nullopt, rest};
    return SampleLine{head, event.substr(0, event.size() - 1), period, trim(tail.rest())};
  }
  return std::nullopt;
}

// The function's name or, for want of one, its module's as in `(in libc.so.6)`.
std::optional<std::string> parse_frame(std::string_view line) {
  Cursor cursor(line);
  if (!line.ends_with(')') || !consists_of(cursor.word(), "0123456789abcdef")) return std::nullopt;
  std::string_view text = cursor.rest().substr(0, cursor.rest().size() - 1);
  if (text.ends_with(" (deleted)")) text = text.substr(0, text.rfind(" ("));
  const size_t module_start = contains(text, " (/") ? text.find(" (/") : text.rfind(" (");
  if (module_start == std::string_view::npos) return std::nullopt;
  const std::string_view path = text.substr(module_start + 2);
  if (!path.starts_with('/') && !path.starts_with('[') && path != "inlined") return std::nullopt;
  const std::string_view function = trim(text.substr(0, std::min(module_start, text.rfind("+0x", module_start))));
  const std::string_view module = base::file_name_of(path);
  if (!function.empty() && function != "[unknown]") return std::string(function);
  return module == "[unknown]" ? "(unknown)" : fmt::format("(in {})", module);
}

class PerfScriptReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    if (const std::optional<SampleLine> sample = parse_sample_line(line)) {
      end_sample();
      command_ = sample->command;
      event_ = sample->event;
      period_ = sample->period;
      line = sample->rest;
    }
    if (command_.empty() || line.empty()) return;
    if (const std::optional<std::string> frame = parse_frame(line)) {
      if (frames_.size() == limit::kStackFrames)
        throw base::broken_input(fmt::format("a stack is deeper than the limit of {} frames", limit::kStackFrames));
      importer_.add_format("perf script");
      frames_.push_back(importer_.trace.strings.intern(*frame));
    } else if (!kept_event_.empty() || !frames_.empty()) {
      // Other lines may lie between samples, such as the program's own, or those of `-F +srcline`.
      const std::string_view address = Cursor(line).word();
      if (address.size() >= 4 && consists_of(address, "0123456789abcdef")) importer_.reject(line);
    }
  }

  void finish() override {
    end_sample();
    if (kept_event_.empty()) return;
    const bool is_time = contains(kept_event_, "cpu-clock") || contains(kept_event_, "task-clock");
    if (is_time && has_periods_) importer_.trace.ns_per_weight = 1;
    if (!is_time) importer_.trace.run.add_note("perf-event", fmt::format("The weights count {}.", kept_event_));
    if (other_samples_ == 0) return;
    importer_.trace.run.add_note(
        "perf-other-events",
        fmt::format("Samples of other events than {} were left out, {} in all. `perf script --per-event-dump` writes a "
                    "file for each event.",
                    kept_event_, other_samples_));
  }

 private:
  // `cpu_core/cycles/P` and `cpu_atom/cycles/P` count the same, on the two kinds of core of one processor.
  static std::string_view without_unit(std::string_view event) {
    return event.starts_with("cpu_") ? event.substr(event.find('/') + 1) : event;
  }

  void end_sample() {
    if (frames_.empty()) return;
    std::vector<model::StringId> frames = std::exchange(frames_, {});
    if (kept_event_.empty()) kept_event_ = event_;
    if (without_unit(event_) != without_unit(kept_event_)) {
      ++other_samples_;
      return;
    }
    frames.push_back(importer_.trace.strings.intern(command_));
    std::ranges::reverse(frames);
    std::vector<model::Stack>& stacks = importer_.trace.stacks;
    const auto [entry, is_new] = known_.try_emplace(frames, stacks.size());
    if (is_new) stacks.push_back({std::move(frames)});
    stacks[entry->second].weight += static_cast<double>(period_.value_or(1));
    has_periods_ = has_periods_ && period_;
  }

  // Of the sample that is being read.
  std::string command_;
  std::string event_;
  std::optional<int64_t> period_;
  std::vector<model::StringId> frames_;

  std::string kept_event_;
  int64_t other_samples_ = 0;
  bool has_periods_ = true;
  std::map<std::vector<model::StringId>, size_t> known_;
};

}  // namespace

std::unique_ptr<LogReader> perf_script_reader(Importer& importer) {
  return std::make_unique<PerfScriptReader>(importer);
}

}  // namespace opscope::read
