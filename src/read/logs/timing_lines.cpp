// Gathers the timings that llama.cpp, llama-server and whisper.cpp print into runs and requests.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/plural.h"
#include "read/input/limits.h"
#include "read/logs/log_reader.h"
#include "read/logs/server_messages.h"
#include "read/logs/stated_rates.h"
#include "read/logs/timing_syntax.h"

namespace opscope::read {
namespace {

using model::PhaseRole;
using model::PhaseTotal;

constexpr std::string_view kLlama = "llama.cpp";
constexpr std::string_view kWhisper = "whisper.cpp";

// One program's share of a log, in which several may take turns.
struct Writer {
  std::string_view program;
  std::string label;                   // its model's name, or else what its lines are marked with
  std::vector<PhaseTotal> block = {};  // since the last total
  int64_t block_line = 0;
  int64_t started_in_line = 0;  // 0 unless a run was seen to begin, and is under way
  uint32_t total = model::kNone;
  std::optional<int64_t> load_ns = {};
  bool has_summed_up = false;  // as llama-speculative does before its contexts' own timings
  bool rates_later_tokens = false;
  ServerMessages server = {};
  model::LoggedRequest request = {};  // of the block
};

class TimingLinesReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    Writer& llama = writer_of(kLlama);
    follow_runs(line, llama);
    take_rates(line, llama);
    take_drafts(line, llama);
    if (llama.server.take(line, importer_.line_number)) return importer_.add_format(kLlama);
    if (take_summary(line, llama) || take_timing(line, llama)) return;
    // With -v, each token has a line that begins as a line of progress does.
    const bool is_progress =
        (contains(line, "| n_decoded =") || contains(line, "| n_gen =")) && !contains(line, ", n_remaining");
    if (contains(line, "ms per token,") || is_progress) {
      importer_.add_format(kLlama);
      importer_.reject(line);
    }
  }

  void finish() override {
    // Such tools as llama-bench load a model as the others do, but print no total.
    const bool has_other_data = importer_.has_data() && rows_.empty();
    for (auto& [key, writer] : writers_) {
      if (!writer.block.empty()) miss_total(writer);
      add_requests_under_way(writer);
      add_deferrals(writer);
      if (writer.started_in_line == 0 || has_other_data) continue;
      importer_.mark_unfinished(fmt::format("{} began work in line {} and printed no timings for it", writer.program,
                                            writer.started_in_line));
    }
    // A paste may leave the totals out, but a log that has some would have all.
    if (first_block_without_total_ && has_totals_) importer_.mark_unfinished(*first_block_without_total_);
    note_cancelled_requests();
    name_rows();
  }

 private:
  Writer& writer_of(std::string_view program) {
    const auto [entry, is_new] = writers_.try_emplace({program, importer_.line_origin});
    if (is_new) entry->second = {program, importer_.line_origin};
    return entry->second;
  }

  void start(Writer& writer) {
    importer_.add_format(writer.program);
    if (writer.started_in_line == 0) writer.started_in_line = importer_.line_number;
  }

  void follow_runs(std::string_view line, Writer& llama) {
    if (line.starts_with("llama_model_loader: loaded meta")) {
      llama.load_ns.reset();
      llama.has_summed_up = false;
      start(llama);
    }
    if (line.starts_with("slot") && contains(line, "processing task")) start(llama);
    if (line.starts_with("whisper_init_from_file") || line.starts_with("whisper_model_load: loading"))
      start(writer_of(kWhisper));
    if (contains(line, "all slots are idle") || contains(line, "stop processing") || contains(line, "is listening on"))
      llama.started_in_line = 0;
    if (Cursor load(line); load.seek("load_model: loading model '")) {
      if (!llama.block.empty()) miss_total(llama);
      add_requests_under_way(llama);
      add_deferrals(llama);
      std::string_view name = load.rest().substr(0, load.rest().rfind('\''));
      name.remove_prefix(name.find_last_of("/\\") + 1);
      llama.label = name.substr(0, name.rfind(".gguf"));
      // A router marks each child's lines with its port.
      if (importer_.line_origin.ends_with(']')) ++servers_[llama.label].loads_by_router;
    }
    if (Cursor build(line); build.skip("build:") || build.skip("main: build =")) {
      if (const auto number = build.integer(); number && build.skip("("))
        importer_.trace.run.versions["llama.cpp"] = fmt::format("b{}", *number);
    }
  }

  bool take_timing(std::string_view line, Writer& llama) {
    std::optional<TimingLine> timing = parse_timing_line(line, !llama.block.empty());
    if (!timing) return false;
    Writer& writer = timing->is_whisper ? writer_of(kWhisper) : llama;
    importer_.add_format(writer.program);
    writer.rates_later_tokens = writer.rates_later_tokens || timing->rates_later_tokens;
    timing->timed ? add_to_block(writer, std::move(*timing->timed)) : importer_.reject(line);
    return true;
  }

  void add_to_block(Writer& writer, PhaseTotal timed) {
    // These are the draft model's, or those of a context that takes the drafts that it checks for a prompt.
    if (writer.has_summed_up) return;
    if (std::ranges::count(writer.block, timed.name, &PhaseTotal::name) > 0) miss_total(writer);
    // A program that goes on prints the time of its one load again after each answer.
    if (timed.name == "load" && writer.program == kLlama) {
      if (std::exchange(writer.load_ns, timed.total_ns) != timed.total_ns) add_row(writer, timed);
      return;
    }
    if (timed.is_per_request && timed.name == "eval")
      timed.first_tokens = std::min<int64_t>(timed.tokens.value_or(0), 1);
    if (writer.block.empty() && timed.is_per_request) writer.request = writer.server.end_request();
    if (writer.block.empty()) writer.block_line = importer_.line_number;
    const bool ends_block = timed.name == "total" || timed.name == "unaccounted";
    writer.block.push_back(std::move(timed));
    if (ends_block) end_block(writer);
  }

  // `encoded 20 tokens in 0.200 seconds, speed: 100.000 t/s`, and the same with `decoded` or `generated`.
  bool take_summary(std::string_view line, Writer& llama) {
    if (!contains(line, "seconds, speed:")) return false;
    Cursor cursor(line);
    const bool is_prompt = cursor.seek("encoded");
    if (!is_prompt && !cursor.seek("decoded") && !cursor.seek("generated")) cursor = Cursor("");
    importer_.add_format(kLlama);
    const std::optional<int64_t> tokens = cursor.integer();
    const std::optional<int64_t> total_ns = cursor.skip("tokens in") ? cursor.time_ns(kNsPerSecond) : std::nullopt;
    if (!tokens || !total_ns) return importer_.reject(line), true;
    add_row(llama, timed_tokens(is_prompt ? "prompt eval" : "eval", *tokens, *total_ns));
    llama.has_summed_up = !is_prompt;
    if (!is_prompt) llama.started_in_line = 0;
    return true;
  }

  // `draft acceptance rate = 0.05000 (   20 accepted /   400 generated)`; newer builds leave out `rate`. After a
  // summary, `n_drafted = 600` and then `n_accept  = 100`.
  void take_drafts(std::string_view line, const Writer& llama) {
    Cursor cursor(line);
    std::optional<int64_t> drafted;
    if (llama.has_summed_up && cursor.skip("n_drafted =")) stated_drafts_ = cursor.integer();
    if (stated_drafts_ && cursor.skip("n_accept =")) drafted = std::exchange(stated_drafts_, std::nullopt);
    if (!drafted && !cursor.seek("draft acceptance")) return;
    const std::optional<int64_t> accepted = drafted || cursor.seek("(") ? cursor.integer() : std::nullopt;
    if (!drafted && cursor.skip("accepted /")) {
      drafted = cursor.integer();
      if (!cursor.skip("generated")) drafted.reset();
    }
    if (!accepted || !drafted || *accepted > *drafted) return importer_.reject(line);
    model::DraftTotal& total = drafts_[llama.label];
    total.accepted_tokens = std::min(total.accepted_tokens + *accepted, limit::kCount);
    total.drafted_tokens = std::min(total.drafted_tokens + *drafted, limit::kCount);
    // The line follows its request's timings.
    const auto server = servers_.find(llama.label);
    if (server == servers_.end() || server->second.requests.empty()) return;
    server->second.requests.back().drafted_tokens = *drafted;
    server->second.requests.back().accepted_tokens = *accepted;
  }

  // llama-cli's chat gives rates and no times.
  void take_rates(std::string_view line, Writer& llama) {
    if (!contains(line, "[ Prompt:")) return;
    for (const char* name : {"Prompt", "Generation"}) {
      Cursor cursor(line);
      PhaseTotal timed;
      timed.name = name;
      if (cursor.seek(timed.name + ":")) timed.tokens_per_second = cursor.number();
      if (!timed.tokens_per_second || !cursor.skip("t/s")) return importer_.reject(line);
      importer_.add_format(kLlama);
      add_row(llama, std::move(timed));
      llama.started_in_line = 0;
    }
  }

  void miss_total(Writer& writer) {
    const int64_t started_in_line = std::exchange(writer.started_in_line, 0);
    const std::string evidence = fmt::format("{} began work in line {} and printed no total time", writer.program,
                                             started_in_line ? started_in_line : writer.block_line);
    if (started_in_line) importer_.mark_unfinished(evidence);
    if (!first_block_without_total_) first_block_without_total_ = evidence;
    end_block(writer);
  }

  void end_block(Writer& writer) {
    std::vector<PhaseTotal>& block = writer.block;
    const bool follows_total = block.size() == 1 && block[0].name == "unaccounted";
    if (!follows_total) writer.total = model::kNone;
    if (!block.empty() && block.back().name == "total") {
      block.back().role = PhaseRole::kWhole;
      block.back().tokens_per_second.reset();
      block.back().tokens.reset();
      writer.total = add_row(writer, block.back());
      importer_.trace.run.wall_ns += block.back().total_ns;
      block.pop_back();
      writer.started_in_line = 0;
      has_totals_ = true;
    }
    add_request(writer);
    uint32_t sampling = writer.total;
    for (PhaseTotal& timed : block) {
      const bool is_part = timed.name == "samplers" && sampling != writer.total;
      timed.parent = is_part ? sampling : writer.total;
      timed.role = is_part ? PhaseRole::kPart : PhaseRole::kPhase;
      const uint32_t index = add_row(writer, timed);
      if (timed.name == "sampling") sampling = index;
    }
    block.clear();
  }

  // Until `name_rows`, the settings only keep the writers apart.
  uint32_t add_row(const Writer& writer, PhaseTotal timed) {
    timed.settings = fmt::format("{} {}", writer.program, writer.label);
    const uint32_t index = importer_.add_phase_total(std::move(timed));
    Row& row = rows_.try_emplace(index, Row{writer.program, writer.label}).first->second;
    row.writers.insert(&writer);
    return index;
  }

  void note_cancelled_requests() {
    if (cancelled_.empty()) return;
    const auto longest = std::ranges::max(cancelled_, {}, &ServerMessages::Cancelled::least_ns);
    importer_.trace.run.add_note(
        "cancelled-requests",
        fmt::format("Left out, since the server prints no timings for a request whose client has left: {}. One was "
                    "cancelled in line {}{}.",
                    base::count_with_noun(cancelled_.size(), "request"), longest.line,
                    longest.least_ns > 0
                        ? fmt::format(", after at least {:.1f} s", static_cast<double>(longest.least_ns) / kNsPerSecond)
                        : ""));
  }

  void add_requests_under_way(Writer& writer) {
    for (const auto& [task, request] : std::exchange(writer.server.cancelled, {})) cancelled_.push_back(request);
    for (const auto& [task, progress] : std::exchange(writer.server.under_way, {})) {
      for (std::optional<PhaseTotal> timed : {progress.prompt, progress.answer}) {
        if (timed) timed->is_per_request = true;
        if (timed) add_row(writer, *timed);
      }
      importer_.mark_unfinished(
          fmt::format("task {} was still {}", task, progress.answer ? "generating" : "reading its prompt"));
    }
  }

  // The lines of a request's block, without its total.
  void add_request(Writer& writer) {
    if (writer.block.empty() || !writer.block.front().is_per_request) return;
    model::LoggedRequest& request = writer.request;
    request.last_line = writer.block_line;
    for (const PhaseTotal& timed : writer.block) take_part_of_request(timed, request);
    servers_[writer.label].requests.push_back(request);
  }

  void add_deferrals(Writer& writer) {
    const size_t deferred = std::exchange(writer.server.deferred_tasks, {}).size();
    if (deferred > 0) servers_[writer.label].deferred_requests += static_cast<int64_t>(deferred);
  }

  // A row's settings are whatever tells it from the others: its program, its model, or both.
  void name_rows() {
    std::set<std::string_view> programs;
    std::map<std::string_view, std::set<std::string_view>> labels;
    for (const auto& [index, row] : rows_) {
      programs.insert(row.program);
      labels[row.program].insert(row.label);
    }
    for (const auto& [index, row] : rows_) {
      PhaseTotal& timed = importer_.trace.phase_totals[index];
      timed.settings = trim(fmt::format("{} {}", programs.size() > 1 ? row.program : "",
                                        labels[row.program].size() > 1 ? row.label : ""));
      if (timed.first_tokens > 0 && std::ranges::any_of(row.writers, &Writer::rates_later_tokens))
        timed.tokens_per_second = timed.rate_per_request();
      timed.overlaps_others = timed.is_per_request && std::ranges::any_of(row.writers, [](const Writer* it) {
                                return it->server.slots_overlap;
                              });
    }
    for (auto& [label, server] : servers_) {
      server.model = servers_.size() > 1 ? label : "";
      importer_.trace.server_logs.push_back(std::move(server));
    }
    for (auto& [label, total] : drafts_) {
      total.model = drafts_.size() > 1 || labels[kLlama].size() > 1 ? label : "";
      importer_.trace.draft_totals.push_back(total);
    }
  }

  struct Row {
    std::string_view program;
    std::string label;
    std::set<const Writer*> writers = {};
  };

  std::map<std::pair<std::string_view, std::string>, Writer> writers_;  // by program and by the mark on their lines
  std::map<uint32_t, Row> rows_;                                        // by their place among the phases
  std::map<std::string, model::DraftTotal> drafts_;                     // by label
  std::map<std::string, model::ServerLog> servers_;                     // likewise
  std::vector<ServerMessages::Cancelled> cancelled_;
  std::optional<int64_t> stated_drafts_;
  std::optional<std::string> first_block_without_total_;
  bool has_totals_ = false;
};

}  // namespace

std::unique_ptr<LogReader> timing_lines_reader(Importer& importer) {
  return std::make_unique<TimingLinesReader>(importer);
}

}  // namespace opscope::read
