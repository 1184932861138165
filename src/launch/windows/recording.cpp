#include "launch/recording.h"

#include <cstring>
#include <utility>

#include "base/plural.h"
#include "capture/settings.h"
#include "launch/recording_start.h"
#include "launch/windows/starting.h"
#include "launch/windows/writer_process.h"
#include "os/process.h"
#include "os/windows/injection.h"

namespace opscope::launch {
namespace {

std::string explain_unrecorded(const std::string& program, os::Injection injection, uint32_t children) {
  if (injection == os::Injection::kOtherProcessor)
    return program + " is no 64-bit program for x86, so it and all that it started ran without being recorded";
  if (injection == os::Injection::kRefused)
    return "Windows did not let the recorder into " + program + ", so it ran without being recorded";
  if (children == 0) return "";
  return base::count_with_noun(children, "program") +
         " that the command started ran without being recorded; the recorder gets only into 64-bit programs for x86";
}

}  // namespace

std::filesystem::path find_recorder() { return find_recorder_named("opscope-recorder.dll"); }

void check_is_supported(const RecordingRequest& request) {
  const std::string flag = !request.experiments.empty()                         ? "--" + request.experiments[0]
                           : request.observer.stacks == Stacks::kDense          ? "--stacks"
                           : request.keep_ns                                    ? "--keep-last"
                           : request.size_limit.bytes != kDefaultSizeLimitBytes ? "--max-size"
                                                                                : "";
  if (!flag.empty()) throw base::usage_error(flag + " works only on Linux");
}

Recorded record(RecordingRequest request) {
  Child& child = request.child;
  check_program(child.command.at(0));
  const std::wstring recorder = find_recorder().native();
  CaptureFile file(request.output, child.command[0]);
  add_first_chunk(file, request);
  file.append([](capture::ChunkBuilder& chunk) {
    chunk.add(capture::Property{capture::property::kSystem, "windows"});
  });
  if (file.error() != 0) return run_unrecorded(file, child);

  const std::string path = std::filesystem::absolute(file.path()).string();
  WriterProcess writer(path, request.more_settings, request.start_signal);
  child.variables[capture::kOutputVariable] = path;
  child.variables[capture::kRegionVariable] = writer.region_name();
  child.variables[capture::kVulkanVariable] = "1";
  set_window(request);
  if (request.on_created) request.on_created(path);

  os::Injection injection = os::Injection::kRefused;
  const auto load_recorder = [&](const PROCESS_INFORMATION& process) {
    injection = os::load_at_start(process, recorder, writer.use_of_region());
  };
  const auto tell_of_write_error = [&, has_told = false]() mutable {
    const int error = writer.region().writer_error.load();
    if (error == 0 || std::exchange(has_told, true)) return;
    os::write_to_stream(
        stderr, "opscope: " + os::cannot_write(path, error) + "; recording stops here and the program runs on\n");
  };
  const Attendance attendance{load_recorder, tell_of_write_error};
  const capture::RunEnd end = run_to_end(child, attendance);
  const bool is_whole = writer.finish();
  attendance.now_and_then();
  file.append([&](capture::ChunkBuilder& chunk) { chunk.add(end); });
  std::string warning =
      is_whole ? explain_unrecorded(child.command[0], injection, writer.region().unrecorded_children.load())
               : kWriterWasKilled;
  if (warning.empty() && writer.region().writer_seen_ns.load() != 0)
    warning =
        "a program that the command started is still running, and is recorded until it ends; the capture is not yet "
        "whole";
  return {file.path(), warning, end};
}

}  // namespace opscope::launch
