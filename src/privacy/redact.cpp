#include "privacy/redact.h"

#include <cstdlib>
#include <utility>

#include "base/text.h"
#include "privacy/shapes.h"

namespace opscope::privacy {
namespace {

using base::program_name_of;

constexpr size_t kMaxStoredBytes = 1024;

// Programs that run the command that follows their own options.
constexpr std::string_view kWrappers =
    "env sudo nice ionice chrt taskset numactl time timeout nohup setsid stdbuf setarch sh bash python python3 cmd "
    "powershell pwsh";

constexpr std::string_view kOnAndOffWords =
    "on off true false yes no y n enabled disabled unset ON OFF TRUE FALSE YES NO On Off True False Yes No";

bool is_storable(const Setting* setting, std::string_view value) {
  const ValueKind kind = setting ? setting->kind : ValueKind::kNone;
  if (kind == ValueKind::kPrivate || value.size() > kMaxStoredBytes) return false;
  if (value.empty() || is_short_number(value) || (is_plain_path(value) && names_model_or_code(value))) return true;
  const auto is_unknown_item = [&](std::string_view item) {
    return !is_listed(item, setting->words) && !(kind == ValueKind::kNumber ? is_numeric(item) : is_short_number(item));
  };
  switch (kind) {
    case ValueKind::kNumber:
    case ValueKind::kWord: return !base::any_part(value, ",", is_unknown_item);
    case ValueKind::kOnOrOff: return is_listed(value, kOnAndOffWords);
    case ValueKind::kText: return value.find('\n') == std::string_view::npos && value.find("://") == std::string::npos;
    case ValueKind::kModel: return may_be_path(value);
    default: return false;
  }
}

std::string own_home() {
  const char* on_windows = std::getenv("USERPROFILE");
  const char* home = on_windows && base::begins_with_drive(on_windows) ? on_windows : std::getenv("HOME");
  return home ? home : "";
}

// Windows tells neither cases nor the two separators apart.
bool is_inside(std::string_view path, const std::string& folder) {
  const auto normal = [&](std::string_view text) {
    if (!base::begins_with_drive(folder)) return std::string(text);
    std::string lower = base::lower_case(text);
    std::ranges::replace(lower, '\\', '/');
    return lower;
  };
  return normal(path.substr(0, folder.size() + 1)) == normal(folder) + '/';
}

// Windows has many spellings of one folder: without its drive, with doubled backslashes, in another case, by its short
// name and from below. So any folder in Users counts as a name, and so does this user's own wherever it stands.
std::string without_user_names(std::string text, std::string_view own_name) {
  constexpr std::string_view kMask = "<user>";
  bool is_in_users = false;
  for (size_t at = 0, end = 0; (end = text.find_first_of("/\\", at)) != std::string::npos; at = end + 1) {
    const std::string folder = base::lower_case(text.substr(at, end - at));
    if (folder.empty()) continue;
    const bool is_name = (is_in_users && folder != "public") || folder == base::lower_case(own_name);
    is_in_users = folder == "users";
    if (!is_name) continue;
    text.replace(at, end - at, kMask);
    end = at + kMask.size();
  }
  return text;
}

}  // namespace

// Follows which program the words belong to, since `-p` is a prompt to llama-cli and a count to llama-bench.
class Redactor::CommandReader {
 public:
  CommandReader(const Redactor& redactor, bool (*is_executable)(const std::string&))
      : redactor_(redactor), settings_(redactor.settings_), is_executable_(is_executable) {}

  std::string take(const std::string& word) {
    const Setting* awaited = std::exchange(awaited_, nullptr);
    const bool follows_program = std::exchange(follows_program_, false);
    const bool follows_long_option = std::exchange(follows_long_option_, false);
    if (awaited && awaited->kind == ValueKind::kPrivate) return std::string(kRedacted);
    if (std::exchange(is_first_, false) || (!awaited && !follows_long_option && is_wrapped_program(word)))
      return take_program(word);
    if (follows_program && take_subcommand(word)) return word;
    if (word == "-" || word == "--" || (program_ == "cmd" && word.size() == 2 && word[0] == '/')) return word;

    const size_t equals = word.find('=');
    const std::string_view name = std::string_view(word).substr(0, equals);
    // Builds differ in whether some switches take a value, so an option is never taken for a setting's value.
    if (const Setting* known = name.starts_with('-') ? settings_.find(program_, name) : nullptr;
        known || looks_like_option(name)) {
      if (equals != std::string::npos) return word.substr(0, equals + 1) + redactor_.value_of(known, &word[equals + 1]);
      awaited_ = known && known->kind != ValueKind::kNone ? known : nullptr;
      follows_long_option_ = !known && word.starts_with("--");
      return word;
    }
    // As `threads=4`, which some programs take in place of an option.
    if (equals != std::string::npos && looks_like_option("--" + std::string(name)) &&
        is_short_number(&word[equals + 1]))
      return word;
    const bool sets_variable = equals != std::string::npos && (program_ == "env" || program_ == "sudo") && !awaited &&
                               !follows_long_option && looks_like_variable_name(name);
    return sets_variable ? redactor_.variable(word) : redactor_.value_of(awaited, word);
  }

 private:
  bool is_wrapped_program(const std::string& word) const {
    if (settings_.is_known_program(program_) || !may_be_path(word)) return false;
    if (file_name_of(word) != word && is_executable_ && is_executable_(word)) return true;
    return is_listed(program_, kWrappers) && is_plain_path(word) &&
           (is_listed(program_name_of(word), kWrappers) || settings_.is_known_program(program_name_of(word)));
  }

  std::string take_program(const std::string& word) {
    program_ = program_name_of(word);
    follows_program_ = true;
    // A program may have replaced its name by a title of its own, which can hold its arguments.
    return word.size() <= kMaxStoredBytes && may_be_path(word) ? redactor_.with_home_as_tilde(word)
                                                               : std::string(kRedacted);
  }

  // `llama bench` is llama-bench.
  bool take_subcommand(const std::string& word) {
    const Setting* known = settings_.find(program_, word);
    if (!known || known->kind != ValueKind::kSubcommand) return false;
    program_ += "-" + word;
    return true;
  }

  const Redactor& redactor_;
  const Settings& settings_;
  bool (*is_executable_)(const std::string&);
  std::string program_;
  const Setting* awaited_ = nullptr;  // the known option whose value comes next
  bool is_first_ = true;
  bool follows_program_ = false;
  bool follows_long_option_ = false;  // an unknown one, which may take a value
};

Redactor::Redactor(std::string_view more_settings, std::optional<std::string> home)
    : more_settings_(std::make_shared<const std::string>(more_settings)),
      settings_(*more_settings_),
      home_(home ? *std::move(home) : own_home()) {
  if (!home_.starts_with('/') && !base::begins_with_drive(home_)) home_.clear();
  home_.erase(home_.find_last_not_of("/\\") + 1);
}

std::vector<std::string> Redactor::command(const std::vector<std::string>& words,
                                           bool (*is_executable)(const std::string& path)) const {
  CommandReader reader(*this, is_executable);
  std::vector<std::string> stored;
  stored.reserve(words.size());
  for (const std::string& word : words) stored.push_back(reader.take(word));
  return stored;
}

std::string Redactor::variable(std::string_view assignment) const {
  const std::string_view name = assignment.substr(0, assignment.find('='));
  if (name.size() == assignment.size()) return std::string(kRedacted);
  return std::string(name) + '=' + value("", name, assignment.substr(name.size() + 1));
}

std::string Redactor::value(std::string_view program, std::string_view name, std::string_view value) const {
  return value_of(settings_.find(program_name_of(program), name), value);
}

std::string Redactor::value_of(const Setting* setting, std::string_view value) const {
  return is_storable(setting, value) ? with_home_as_tilde(value) : std::string(kRedacted);
}

std::string Redactor::with_home_as_tilde(std::string_view path) const {
  std::string text(path);
  // llama-bench takes several models, with commas.
  for (size_t at = 0; !home_.empty() && at < text.size(); at = std::min(text.find(',', at), text.size()) + 1) {
    if (is_inside(std::string_view(text).substr(at), home_)) text.replace(at, home_.size(), "~");
  }
  return base::begins_with_drive(home_) ? without_user_names(text, file_name_of(home_)) : text;
}

bool is_runtime_variable(std::string_view assignment) {
  constexpr std::string_view kPrefixes =
      "GGML_ LLAMA_ OLLAMA_ WHISPER_ SD_ MTMD_ OMP_ GOMP_ KMP_ MKL_ OPENBLAS_ CUDA_ HIP_ OPSCOPE_GPU";
  const size_t equals = assignment.find('=');
  return equals != std::string_view::npos && looks_like_variable_name(assignment.substr(0, equals)) &&
         base::any_part(kPrefixes, " ", [&](std::string_view prefix) { return assignment.starts_with(prefix); });
}

}  // namespace opscope::privacy
