// The `<label> time = <t> ms` lines of llama.cpp, llama-server and whisper.cpp.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "read/logs/log_reader.h"

namespace opscope::read {
namespace {

using model::PhaseRole;
using model::PhaseTotal;

// A label that ends another comes after it.
constexpr std::array<std::string_view, 14> kLabels = {"prompt eval", "eval",        "load",   "sampling", "samplers",
                                                      "sample",      "unaccounted", "total",  "mel",      "encode",
                                                      "decode",      "batchd",      "prompt", "predict"};

struct Program {
  std::string_view name;
  std::vector<PhaseTotal> block = {};  // since the last total
  int64_t started_in_line = 0;         // 0 unless a run is under way
  bool timed = false;
};

std::optional<PhaseTotal> parse_timing(std::string_view label, Cursor values, bool counts_tokens) {
  const std::optional<int64_t> total_ns = values.time_ns();
  if (!total_ns) return std::nullopt;
  PhaseTotal timed;
  timed.name = label;
  timed.total_ns = *total_ns;
  timed.samples_ns = {*total_ns};
  const std::optional<int64_t> count = values.skip("/") ? values.integer() : std::nullopt;
  if (!count || !(values.skip("runs") || values.skip("tokens"))) return timed;
  if (counts_tokens) {
    timed.tokens = count;
    if (*total_ns > 0)
      timed.tokens_per_second = kNsPerSecond * static_cast<double>(*count) / static_cast<double>(*total_ns);
  } else {
    timed.runs = *count;
    timed.samples_ns.clear();
  }
  return timed;
}

class TimingLinesReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    follow_runs(line);
    take_rates(line);
    take_drafts(line);
    Cursor values(line);
    size_t at = 0;
    do {
      if (!values.seek(" time")) return;
      at = line.size() - values.rest().size() - std::string_view(" time").size();
    } while (!values.skip("="));
    const std::string_view head = line.substr(0, at);
    const auto* label = std::ranges::find_if(kLabels, [&](auto known) { return head.ends_with(known); });
    if (label == kLabels.end()) return;
    // The server prints its lines bare or behind a slot; the libraries, behind their function's name.
    const std::string_view prefix = trim(head.substr(0, head.size() - label->size()));
    const bool is_whisper = contains(prefix, "whisper_print_timings");
    const bool is_llama =
        contains(prefix, "print_timing") || (contains(prefix, "_perf_") && prefix.ends_with("print:"));
    const bool is_bare = prefix.empty() && (label->ends_with("eval") || (*label == "total" && !llama_.block.empty()));
    if (!is_whisper && !is_llama && !is_bare) return;

    Program& program = is_whisper ? whisper_ : llama_;
    if (std::ranges::count(program.block, *label, &PhaseTotal::name) > 0) {
      end_block(program);
      importer_.mark_unfinished(fmt::format("{} began work in line {} and printed no total time", program.name,
                                            std::exchange(program.started_in_line, 0)));
    }
    start(program);
    std::optional<PhaseTotal> timed = parse_timing(*label, values, !is_whisper);
    if (!timed) return importer_.reject(line);
    timed->settings = program.name;
    timed->is_per_request = is_bare || contains(prefix, "slot");
    if (timed->is_per_request && *label == "eval")
      timed->first_tokens = std::min<int64_t>(timed->tokens.value_or(0), 1);
    program.timed = true;
    // This one comes after its total.
    if (*label == "unaccounted") program.started_in_line = 0;
    program.block.push_back(std::move(*timed));
    if (*label == "total" || *label == "unaccounted") end_block(program);
  }

  void finish() override {
    // Such tools load a model as the others do, but print no total.
    const bool has_other_data = importer_.has_data();
    for (Program* program : {&llama_, &whisper_}) {
      const bool in_block = !program->block.empty();
      end_block(*program);
      if (program->started_in_line == 0 || (has_other_data && !program->timed)) continue;
      importer_.mark_unfinished(fmt::format("{} began work in line {} and printed no {}", program->name,
                                            program->started_in_line, in_block ? "total time" : "timings for it"));
    }
    for (PhaseTotal& timed : importer_.trace.phase_totals)
      timed.overlaps_others = slots_overlap_ && timed.is_per_request;
    if (llama_.timed && whisper_.timed) return;
    for (PhaseTotal& timed : importer_.trace.phase_totals) {
      if (timed.settings == llama_.name || timed.settings == whisper_.name) timed.settings.clear();
    }
  }

 private:
  void start(Program& program) {
    importer_.add_format(program.name);
    if (program.started_in_line == 0) program.started_in_line = importer_.line_number;
  }

  // `slot launch_slot_: id  3 | task 12 | processing task`, and later `slot      release: id  3 | task 12 | stop
  // processing`.
  void follow_slots(std::string_view line) {
    const bool begins = contains(line, "| processing task");
    Cursor cursor(line);
    const std::optional<int64_t> slot =
        (begins || contains(line, "| stop processing")) && cursor.seek(": id") ? cursor.integer() : std::nullopt;
    if (!slot) return;
    busy_slots_.erase(*slot);
    slots_overlap_ = slots_overlap_ || (begins && !busy_slots_.empty());
    if (begins && !slots_overlap_) busy_slots_.insert(*slot);
  }

  // `draft acceptance rate = 0.05000 (   20 accepted /   400 generated)`; newer builds leave out `rate`.
  void take_drafts(std::string_view line) {
    Cursor cursor(line);
    if (!cursor.seek("draft acceptance")) return;
    const std::optional<int64_t> accepted = cursor.seek("(") ? cursor.integer() : std::nullopt;
    const std::optional<int64_t> drafted =
        cursor.skip("accepted") && cursor.skip("/") ? cursor.integer() : std::nullopt;
    if (!accepted || !drafted || !cursor.skip("generated") || *accepted > *drafted) return importer_.reject(line);
    std::vector<model::DraftTotal>& totals = importer_.trace.draft_totals;
    totals.resize(1);
    totals[0].accepted_tokens = std::min(totals[0].accepted_tokens + *accepted, limit::kCount);
    totals[0].drafted_tokens = std::min(totals[0].drafted_tokens + *drafted, limit::kCount);
  }

  void follow_runs(std::string_view line) {
    follow_slots(line);
    if (line.starts_with("llama_model_loader: loaded meta") ||
        (line.starts_with("slot") && contains(line, "processing task")))
      start(llama_);
    if (line.starts_with("whisper_init_from_file") || line.starts_with("whisper_model_load: loading")) start(whisper_);
    if (contains(line, "all slots are idle") || contains(line, "stop processing") || contains(line, "is listening on"))
      llama_.started_in_line = 0;
    if (Cursor build(line); build.skip("build:") || build.skip("main: build =")) {
      if (const auto number = build.integer(); number && build.skip("("))
        importer_.trace.run.versions["llama.cpp"] = fmt::format("b{}", *number);
    }
  }

  // llama-cli's chat gives rates and no times.
  void take_rates(std::string_view line) {
    if (!contains(line, "[ Prompt:")) return;
    for (const char* name : {"Prompt", "Generation"}) {
      Cursor cursor(line);
      PhaseTotal timed;
      timed.name = name;
      if (cursor.seek(timed.name + ":")) timed.tokens_per_second = cursor.number();
      if (!timed.tokens_per_second || !cursor.skip("t/s")) return importer_.reject(line);
      importer_.add_format(llama_.name);
      importer_.add_phase_total(std::move(timed));
      llama_.started_in_line = 0;
    }
  }

  void end_block(Program& program) {
    std::vector<PhaseTotal>& block = program.block;
    // llama.cpp's total leaves loading out, and whisper.cpp's does not.
    const auto is_outside = [&](const PhaseTotal& timed) { return timed.name == "load" && &program == &llama_; };
    for (const PhaseTotal& timed : block) {
      if (is_outside(timed)) importer_.add_phase_total(timed);
    }
    std::erase_if(block, is_outside);
    const bool follows_total = block.size() == 1 && block[0].name == "unaccounted";
    if (!follows_total) total_ = model::kNone;
    if (!block.empty() && block.back().name == "total") {
      block.back().role = PhaseRole::kWhole;
      block.back().tokens_per_second.reset();
      block.back().tokens.reset();
      total_ = importer_.add_phase_total(block.back());
      importer_.trace.run.wall_ns += block.back().total_ns;
      block.pop_back();
      program.started_in_line = 0;
    }
    uint32_t sampling = total_;
    for (PhaseTotal& timed : block) {
      const bool is_part = timed.name == "samplers" && sampling != total_;
      timed.parent = is_part ? sampling : total_;
      timed.role = is_part ? PhaseRole::kPart : PhaseRole::kPhase;
      const uint32_t index = importer_.add_phase_total(timed);
      if (timed.name == "sampling") sampling = index;
    }
    block.clear();
  }

  Program llama_{"llama.cpp"};
  Program whisper_{"whisper.cpp"};
  uint32_t total_ = model::kNone;
  std::set<int64_t> busy_slots_;
  bool slots_overlap_ = false;
};

}  // namespace

std::unique_ptr<LogReader> timing_lines_reader(Importer& importer) {
  return std::make_unique<TimingLinesReader>(importer);
}

}  // namespace opscope::read
