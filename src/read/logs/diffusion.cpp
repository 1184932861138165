// The stages of stable-diffusion.cpp, and the QCOM-ML timings of its Adreno fork.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "os/files.h"
#include "privacy/quoting.h"
#include "read/logs/log_reader.h"

namespace opscope::read {
namespace {

constexpr size_t kQuotedMessageBytes = 120;

using model::kNone;
using model::PhaseRole;
using model::PhaseTotal;

constexpr std::string_view kDiffusionFormat = "stable-diffusion.cpp";
constexpr std::string_view kQcomMl = "QCOM-ML";

// A stage is printed as it ends, and so after the stages within it. Each of these encloses those just before it that
// match. An unknown stage stands by itself.
struct Nesting {
  const char* outer;
  const char* inner;
  bool is_whole = false;
};
constexpr std::array kNestings = {
    Nesting{"generating *", "sampling*", true},
    Nesting{"sampling", "step * sampling"},
    Nesting{"hires fix", "hires sampling*", true},
    Nesting{"decode_first_stage", "latent * decoded"},
    Nesting{"decode_first_stage", "computing vae decode*"},
    Nesting{"latent * decoded", "computing vae decode*"},
    Nesting{"encode_first_stage", "computing vae encode*"},
    Nesting{"get_learned_condition", "computing*condition graph"},
    Nesting{"*audio*", "*audio vae decode"},
    Nesting{"loading model", "loading tensors"},
};

bool matches(const char* pattern, const std::string& name) { return os::matches_glob(name, pattern); }

// Newer builds end a message with ` --- image.cpp:820`.
std::string_view without_position(std::string_view message) { return trim(message.substr(0, message.rfind(" --- "))); }

// Without the level and the source position, of which a line must have one.
std::optional<std::string_view> message_of(std::string_view line) {
  for (const std::string_view position : {".cpp:", ".hpp:", ".h:"}) {
    if (Cursor cursor(line); cursor.seek(position) && cursor.skip("# -")) return trim(cursor.rest());
  }
  for (const std::string_view level :
       {"[INFO ]", "[DEBUG ]", "[WARN ]", "[ERROR ]", "[I]", "[D]", "[V]", "[W]", "[E]"}) {
    if (Cursor cursor(line); cursor.skip(level)) return without_position(cursor.rest());
  }
  // A program that hosts the library may put any prefix of its own before the level.
  for (const std::string_view level : {"[INFO ]", "[INFO]", "[I]"}) {
    const size_t at = line.rfind(level);
    if (at != std::string_view::npos) return without_position(line.substr(at + level.size()));
  }
  return std::nullopt;
}

class DiffusionReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    if (line.starts_with('|')) take_progress(line);
    if (Cursor qcom(line); qcom.seek("[QCOM_ML_VAE] timing ")) return take_qcom(line, qcom.rest());
    if (contains(line, "save result ")) under_way_ = false;
    const std::optional<std::string_view> tagged = message_of(line);
    const std::string_view message = tagged.value_or(line);
    if (tagged) follow_run(message);
    const size_t total_at = message.find(" completed in ");
    const size_t at = std::min(total_at, message.find(tagged ? ", taking" : " completed, taking"));
    if (at == std::string_view::npos) return;
    std::string_view name = message.substr(0, at);
    const bool is_total = at == total_at;
    if (is_total && !name.starts_with("generate_") && !name.ends_with("2img") && !name.ends_with("2vid")) return;
    if (name.ends_with(" completed")) name.remove_suffix(10);
    if (name.starts_with("loading model from")) name = "loading model";
    if (name.starts_with("memory-mapped")) name = "loading by mapping";
    if (name.starts_with("model manager staged")) name = "loading to the device";
    if (!tagged && name.find_first_of(".,;:") != std::string_view::npos) return;

    Cursor values(message.substr(at));
    values.seek(is_total ? " in " : "taking");
    const std::optional<int64_t> total_ns = values.time_ns();
    importer_.add_format(kDiffusionFormat);
    if (!total_ns) return importer_.reject(line);
    add(name, *total_ns, is_total);
    take_parts(values);
  }

  void finish() override {
    // A parent's line comes later than its children's, and they are listed under it.
    std::vector<std::vector<uint32_t>> children(lines_.size());
    for (uint32_t i = 0; i < lines_.size(); ++i) {
      if (lines_[i].parent != kNone) children[lines_[i].parent].push_back(i);
    }
    const std::function<void(uint32_t, uint32_t, bool)> list = [&](uint32_t index, uint32_t parent, bool in_phase) {
      PhaseTotal& stage = lines_[index];
      stage.parent = parent;
      if (children[index].empty() && stage.role == PhaseRole::kWhole) stage.role = PhaseRole::kPhase;
      if (in_phase) stage.role = PhaseRole::kPart;
      const uint32_t added = importer_.add_phase_total(stage);
      for (const uint32_t child : children[index]) list(child, added, stage.role != PhaseRole::kWhole);
    };
    for (const uint32_t root : roots_) list(root, kNone, false);
    if (under_way_) miss_total();
  }

 private:
  void miss_total() {
    importer_.mark_unfinished(fmt::format("its last message is `{}`, and no total follows",
                                          privacy::quotable(last_message_, kQuotedMessageBytes)));
  }

  void end_run() {
    first_after_total_ = roots_.size();
    first_of_run_.reset();
    under_way_ = false;
  }

  void follow_run(std::string_view message) {
    const bool generates = message.starts_with("sampling using") || message.starts_with("generating image:") ||
                           Cursor(message).skip("generate_image #x#") || Cursor(message).skip("generate_video #x#");
    const bool loads = message.starts_with("loading model from") || message.starts_with("loading diffusion model");
    if (loads && first_of_run_ && !contains(message, ", taking")) {
      if (under_way_) miss_total();
      end_run();
    }
    if (generates || loads) {
      importer_.add_format(kDiffusionFormat);
      under_way_ = true;
    }
    if (generates && !first_of_run_) first_of_run_ = roots_.size();
    if (message.starts_with("generating image:")) steps_ns_.clear();
    if (!message.empty()) last_message_ = message.substr(0, 8 * kQuotedMessageBytes);
  }

  void take_qcom(std::string_view line, std::string_view timing) {
    importer_.add_format("qcom-ml");
    const size_t colon = timing.rfind(':');
    const auto total_ns = colon == std::string_view::npos ? std::nullopt : Cursor(timing.substr(colon + 1)).time_ns();
    if (!total_ns) return importer_.reject(line);
    roots_.push_back(add_line(timing.substr(0, colon), *total_ns));
    lines_.back().settings = kQcomMl;
  }

  // `| 2/4 - 42.98s/it`. Loading and tiles draw such bars too, each beginning again.
  void take_progress(std::string_view line) {
    Cursor cursor(line.substr(line.rfind('|') + 1));
    const std::optional<int64_t> step = cursor.integer();
    const std::optional<double> value = step && cursor.skip("/# -") ? cursor.number() : std::nullopt;
    if (!value || *value == 0 || *step == 0) return;
    if (*step != std::ssize(steps_ns_) + 1) steps_ns_.clear();
    const auto ns = to_ns(cursor.skip("s/it") ? *value : 1 / *value, kNsPerSecond);
    if (ns && *step == std::ssize(steps_ns_) + 1) steps_ns_.push_back(*ns);
  }

  // `(read: 5.15s, memcpy: 0.00s)`.
  void take_parts(Cursor values) {
    if (!values.skip("(")) return;
    for (std::string_view name; (name = values.word()).ends_with(':'); values.skip(",")) {
      const std::optional<int64_t> part_ns = values.time_ns();
      if (!part_ns) return;
      lines_[add_line(name.substr(0, name.size() - 1), *part_ns)].parent = roots_.back();
    }
  }

  uint32_t add_line(std::string_view name, int64_t total_ns) {
    PhaseTotal& stage = lines_.emplace_back();
    stage.name = name;
    stage.total_ns = importer_.admit(total_ns);
    stage.samples_ns = {total_ns};
    return static_cast<uint32_t>(lines_.size() - 1);
  }

  bool encloses(PhaseTotal& outer, size_t position, bool is_total) const {
    const PhaseTotal& inner = lines_[roots_[position]];
    if (inner.name == outer.name || position < first_after_total_) return false;
    const bool is_loading = inner.name.starts_with("loading ");
    const bool in_run = first_of_run_ && position >= *first_of_run_;
    if (is_total) return in_run || !(is_loading || inner.name.starts_with("check is_using"));
    for (const Nesting& nesting : kNestings) {
      if (!matches(nesting.outer, outer.name) || !matches(nesting.inner, inner.name)) continue;
      if (nesting.is_whole) outer.role = PhaseRole::kWhole;
      return true;
    }
    // Newer versions load weights as a stage needs them.
    return (is_loading && in_run && !outer.name.starts_with("loading ")) ||
           (inner.settings == kQcomMl && contains(outer.name, "decode"));
  }

  void add(std::string_view name, int64_t total_ns, bool is_total) {
    const uint32_t index = add_line(name, total_ns);
    size_t height = 1;
    constexpr size_t kDeepest = 8;
    for (; !roots_.empty() && (is_total || heights_[roots_.back()] < kDeepest) &&
           encloses(lines_[index], roots_.size() - 1, is_total);
         roots_.pop_back()) {
      lines_[roots_.back()].parent = index;
      height = std::max(height, heights_[roots_.back()] + 1);
    }
    heights_[index] = height;
    roots_.push_back(index);
    if (name.starts_with("sampling")) add_steps(index);
    steps_ns_.clear();
    for (model::Caveat& warning : importer_.trace.run.caveats) {
      if (warning.id != model::warning::kBackendFallback || warning.cost_ns > 0 || name.starts_with("loading"))
        continue;
      warning.cost_ns = total_ns;
      warning.text +=
          fmt::format(" The next stage, {}, took {:.2f} s.", name, static_cast<double>(total_ns) / kNsPerSecond);
    }
    if (!is_total) {
      under_way_ = under_way_ || first_after_total_ == 0;
      return;
    }
    lines_[index].role = PhaseRole::kWhole;
    importer_.trace.run.wall_ns += total_ns;
    end_run();
  }

  // Some versions' bar shows each step's time, and others the mean so far. The stage's own time tells which.
  void add_steps(uint32_t sampling) {
    constexpr size_t kMostSteps = 10'000;
    constexpr int64_t kLongestStepNs = 100'000'000'000'000;
    if (steps_ns_.size() < 2 || steps_ns_.size() > kMostSteps || std::ranges::max(steps_ns_) > kLongestStepNs) return;
    const int64_t stage_ns = lines_[sampling].total_ns;
    const int64_t sum_ns = std::accumulate(steps_ns_.begin(), steps_ns_.end(), int64_t{0});
    const int64_t by_mean_ns = steps_ns_.back() * std::ssize(steps_ns_);
    std::vector<int64_t> each_ns = steps_ns_;
    if (std::abs(stage_ns - by_mean_ns) < std::abs(stage_ns - sum_ns)) {
      for (int64_t i = 1; i < std::ssize(each_ns); ++i) each_ns[i] = steps_ns_[i] * (i + 1) - steps_ns_[i - 1] * i;
    }
    const int64_t total_ns = std::accumulate(each_ns.begin(), each_ns.end(), int64_t{0});
    if (std::ranges::min(each_ns) <= 0 || total_ns > stage_ns + stage_ns / 20) return;
    PhaseTotal& steps = lines_[add_line("step", total_ns)];
    steps.parent = sampling;
    steps.runs = std::ssize(each_ns);
    steps.samples_ns = each_ns;
  }

  std::vector<PhaseTotal> lines_;
  std::vector<uint32_t> roots_;
  std::map<uint32_t, size_t> heights_;
  std::optional<size_t> first_of_run_;  // positions in `roots_`
  size_t first_after_total_ = 0;
  std::vector<int64_t> steps_ns_;
  std::string last_message_;
  bool under_way_ = false;
};

}  // namespace

std::unique_ptr<LogReader> diffusion_reader(Importer& importer) { return std::make_unique<DiffusionReader>(importer); }

}  // namespace opscope::read
