#include "launch/recording.h"

#include <filesystem>
#include <optional>
#include <utility>

#include "base/error.h"
#include "capture/settings.h"
#include "launch/capture_file.h"
#include "launch/linux/trimmer.h"
#include "launch/linux/writer_process.h"
#include "launch/recording_start.h"
#include "os/files.h"

namespace opscope::launch {
namespace {

namespace fs = std::filesystem;

void ask_for_trimming(RecordingRequest& request) {
  if (!request.keep_ns) return;
  request.child.variables[capture::kTrimmedVariable] = "1";
  request.child.variables[capture::kSegmentVariable] = std::to_string(segment_ms_for(*request.keep_ns));
}

// The recorder with the experiments built in.
fs::path find_experiments() {
  const fs::path usual = find_recorder();
  fs::path path = usual.parent_path() / "experiments" / usual.filename();
  if (!fs::is_regular_file(path))
    throw base::system_failure("cannot find " + path.string() + "; install opscope again");
  return path;
}

}  // namespace

fs::path find_recorder() { return find_recorder_named("libopscope.so"); }

void check_is_supported(const RecordingRequest& /*request*/) {}

Recorded record(RecordingRequest request) {
  Child& child = request.child;
  check_program(child.command.at(0));
  fs::path recorder = request.experiments.empty() ? find_recorder() : find_experiments();
  // The loader splits LD_PRELOAD at these, and knows no way to quote them.
  std::optional<os::TemporaryDirectory> alias;
  if (recorder.string().find_first_of(" :$") != std::string::npos) {
    const fs::path link = fs::path(alias.emplace().path()) / recorder.filename();
    fs::create_symlink(recorder.parent_path() / kDataFolder, link.parent_path() / kDataFolder);
    fs::create_symlink(std::exchange(recorder, link), link);
  }

  CaptureFile file(request.output, child.command[0]);
  add_first_chunk(file, request);
  if (file.error() != 0) return run_unrecorded(file, child);

  for (const AddedSetting& added : loading_settings(recorder, request))
    child.variables[added.variable] = added.joined_to(std::getenv(added.variable.c_str()));
  const std::string& path = child.variables[capture::kOutputVariable] = fs::absolute(file.path()).string();
  set_window(request);
  ask_for_trimming(request);
  drain::CaptureOutput output(path, request.output.kind.is_private ? 0600 : 0666, request.keep_ns.has_value());
  // --keep-last drops more, and an experiment's results are in no total.
  if (request.keep_ns || !request.experiments.empty()) request.size_limit = {};
  WriterProcess writer(
      {path, request.more_settings, request.keep_ns, request.size_limit, request.observer, request.start_signal},
      output);
  child.variables[capture::kRegionVariable] = writer.region_address();
  if (request.on_created) request.on_created(path);
  std::optional<Trimmer> trimmer;
  if (request.keep_ns) trimmer.emplace(file.path(), *request.keep_ns);
  const capture::RunEnd end = run_to_end(child);
  const bool is_whole = writer.finish();
  trimmer.reset();
  if (request.keep_ns) file.reopen();
  file.append([&](capture::ChunkBuilder& chunk) {
    for (const std::string_view name : writer.loaded_frameworks())
      chunk.add(capture::Property{capture::property::kFramework, name});
    chunk.add(end);
  });
  return {file.path(), is_whole ? "" : kWriterWasKilled, end};
}

}  // namespace opscope::launch
