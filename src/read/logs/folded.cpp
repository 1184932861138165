// Folded stacks: frames joined by semicolons, and a weight.
#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "read/input/limits.h"
#include "read/logs/log_reader.h"

namespace opscope::read {
namespace {

struct Weighed {
  std::string_view frames;
  double weight = 0;
};

std::optional<Weighed> split_weight(std::string_view line) {
  const size_t space = line.find_last_of(" \t");
  if (space == std::string_view::npos) return std::nullopt;
  const std::optional<double> weight = parse_number(line.substr(space));
  if (!weight || *weight > static_cast<double>(limit::kDurationNs)) return std::nullopt;
  return Weighed{trim(line.substr(0, space)), *weight};
}

// Much text ends in a number, so the lines are only kept until it is clear what the file is.
class FoldedReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    constexpr size_t kPatience = 1000;
    if (gave_up_ || line.empty()) return;
    const std::optional<Weighed> stack = split_weight(line);
    const bool nests = stack && contains(stack->frames, ";");
    // A title or a comment above the stacks, or a root whose name has spaces.
    if (!nested_ && !nests && (!stack || contains(stack->frames, " ") || line[0] == '#')) {
      gave_up_ = ++titles_ > kPatience;
      if (stack && line[0] != '#') doubtful_.push_back({std::string(line), importer_.line_number});
      return;
    }
    lines_.push_back({std::string(line), importer_.line_number, importer_.in_last_line});
    nested_ = nested_ || nests;
    misfits_ += stack ? 0 : 1;
    all_have_two_weights_ = all_have_two_weights_ && (!stack || split_weight(stack->frames));
    gave_up_ = misfits_ > kPatience && !looks_folded();
    if (lines_.size() == kPatience && looks_folded() && importer_.formats().empty()) importer_.add_format(kFormat);
  }

  void finish() override {
    const std::vector<std::string>& formats = importer_.formats();
    if (gave_up_ || !looks_folded() || importer_.has_data() || (!formats.empty() && formats[0] != kFormat)) return;
    importer_.add_format(kFormat);
    const bool compares = all_have_two_weights_ && lines_.size() > 1;
    if (compares)
      importer_.trace.run.add_note("two-weights",
                                   "Each stack has two weights, as in a comparison. These are the second.");
    const auto stack_in = [&](const Line& line) {
      importer_.line_number = line.number;
      importer_.in_last_line = line.is_last;
      std::optional<Weighed> stack = split_weight(line.text);
      if (stack && compares) stack->frames = split_weight(stack->frames).value_or(*stack).frames;
      return stack;
    };
    std::unordered_set<std::string_view> roots;
    for (const Line& line : lines_) {
      const std::optional<Weighed> stack = stack_in(line);
      stack ? add(*stack) : importer_.reject(line.text);
      if (stack) roots.insert(stack->frames.substr(0, stack->frames.find(';')));
    }
    for (const Line& line : doubtful_) {
      const std::optional<Weighed> stack = stack_in(line);
      if (stack && (stack->frames.ends_with(')') || roots.contains(stack->frames))) add(*stack);
    }
  }

 private:
  static constexpr std::string_view kFormat = "folded";

  struct Line {
    std::string text;
    int64_t number = 0;
    bool is_last = false;
  };

  bool looks_folded() const { return nested_ && lines_.size() >= 2 * misfits_ + titles_ / 4; }

  void add(const Weighed& line) {
    if (std::ranges::count(line.frames, ';') >= static_cast<ptrdiff_t>(limit::kStackFrames))
      throw base::broken_input(fmt::format("a stack is deeper than the limit of {} frames", limit::kStackFrames));
    std::vector<model::Stack>& stacks = importer_.trace.stacks;
    const auto [entry, is_new] = known_.try_emplace(line.frames, stacks.size());
    if (is_new) {
      model::Stack& stack = stacks.emplace_back();
      for (const std::string_view frame : split_trimmed(line.frames, ";"))
        stack.frames.push_back(importer_.trace.strings.intern(frame));
    }
    stacks[entry->second].weight += line.weight;
  }

  std::vector<Line> lines_;
  std::vector<Line> doubtful_;
  std::unordered_map<std::string_view, size_t> known_;
  size_t titles_ = 0;
  size_t misfits_ = 0;
  bool nested_ = false;
  bool all_have_two_weights_ = true;
  bool gave_up_ = false;
};

}  // namespace

std::unique_ptr<LogReader> folded_reader(Importer& importer) { return std::make_unique<FoldedReader>(importer); }

}  // namespace opscope::read
