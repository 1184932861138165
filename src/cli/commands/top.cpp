#include <fmt/format.h>

#include <filesystem>

#include "base/error.h"
#include "cli/options/destinations.h"
#include "cli/options/recording_flags.h"
#include "cli/options/roofs.h"
#include "cli/options/values.h"
#include "cli/output/top_view.h"
#include "launch/attach.h"

namespace opscope::cli {
namespace {

struct TopFlags {
  std::string target;
  std::string duration;
  std::string by = "op";
  std::string output;

  TopView::Settings settings() const {
    return {by, duration.empty() ? std::nullopt
                                 : std::optional(std::chrono::nanoseconds(parse_time_ns("SECONDS", duration)))};
  }
};

void follow_capture(const TopFlags& flags, const std::string& path) {
  if (!flags.output.empty())
    throw base::usage_error("-o is for a process that is not being recorded; this is in " + path);
  TopView view(path, {.look_back_ns = analyze::Dashboard::kHistoryNs}, flags.settings());
  while (view.goes_on()) {
  }
  view.finish();
}

// The recorded process opens the capture by its name, and may be another user's, so no private folder would do.
os::Destination passing_capture(pid_t pid) {
  const auto ns = std::chrono::steady_clock::now().time_since_epoch().count();
  const auto path = std::filesystem::temp_directory_path() / fmt::format("opscope-top-{}-{}.opscope", pid, ns);
  return {path.string(), {base::output::kCapture.name, base::output::kCapture.beginning, true}};
}

void attach_and_follow(const TopFlags& flags, pid_t pid) {
  for (const std::string& file : launch::files_in_use_by(pid)) outputs().add_input(file);
  const std::optional<os::Destination> kept = side_output("-o", flags.output, base::output::kCapture);
  launch::AttachRequest request{pid, {}, false, kept.value_or(passing_capture(pid)), as_lines(cached_roofs()), {}, {}};
  if (kept) request.size_limit = parse_size_limit("");
  const auto clean_up = [&] {
    std::error_code ignored;
    if (!kept) std::filesystem::remove(request.output.path, ignored);
  };
  const TopView::Settings settings = flags.settings();
  std::optional<TopView> view;
  request.on_started = [&](const std::string& path) { view.emplace(path, read::FollowOptions{{}, !kept}, settings); };
  request.goes_on = [&] { return view->goes_on(); };
  try {
    const bool process_is_gone = launch::attach(request).process_is_gone;
    clean_up();
    if (view) view->finish(process_is_gone);
  } catch (const std::exception&) {
    clean_up();
    throw;
  }
}

}  // namespace

Command top_command() {
  static TopFlags flags;
  Command command{
      "top", "Watch a running program's rates, queue, ops and findings", "PID|FILE [SECONDS] [OPTIONS]", {}, {}, {}};
  command.options = {
      {"TARGET", "", "A process, or a capture that is being written", &flags.target, {}, true},
      {"SECONDS", "", "How long to watch; by default until q, or 6 s if the output is no terminal", &flags.duration},
      {"--by", "KEY", "Begin with the time by this key", &flags.by, {TopView::kKeys.begin(), TopView::kKeys.end()}},
      output_option("-o,--output", "FILE", "Keep the capture of a process that was not being recorded", &flags.output),
  };
  command.examples = {
      {"opscope top $(pidof llama-server)", "Attach to a server while you watch it"},
      {"opscope top llama-server.opscope", "Follow the capture that `opscope run` is writing"},
  };
  command.run = [] {
    if (flags.target.empty() || flags.target.find_first_not_of("0123456789") != std::string::npos) {
      follow_capture(flags, flags.target);
      return kSuccess;
    }
    const auto pid = static_cast<pid_t>(parse_count("PID", flags.target, INT32_MAX));
    const std::optional<std::string> capture = launch::capture_of(pid);
    capture ? follow_capture(flags, *capture) : attach_and_follow(flags, pid);
    return kSuccess;
  };
  return command;
}

}  // namespace opscope::cli
