#include <new>
#include <system_error>

#include "base/error.h"
#include "cli/options/command.h"
#include "cli/options/tuning.h"
#include "cli/output/terminal.h"
#include "launch/recording.h"
#include "os/process.h"

namespace {

std::string as_own_bug(const std::exception& error) {
  return std::string("this is a fault in opscope itself, so please report it: ") + error.what();
}

}  // namespace

int main(int argc, char** argv) {
  using namespace opscope::cli;
  opscope::os::prepare_process();
  try {
    if (opscope::launch::serve_as_writer({argv + 1, argv + argc})) return kSuccess;
    std::vector<Command> commands = {
        run_command(),    attach_command(), top_command(),  report_command(),  diff_command(),    view_command(),
        export_command(), query_command(),  peak_command(), bench_command(),   predict_command(), doctor_command(),
        flags_command(),  gate_command(),   tune_command(), compare_command(), replay_command()};
    for (Command& command : commands) add_force_option(command);
    commands.push_back(completions_command(commands));
    commands.push_back(man_command(commands));
    std::vector<Command> with_hidden = commands;
    add_force_option(with_hidden.emplace_back(hold_command()));
    return parse_and_run(with_hidden, {argv + 1, argv + argc});
  } catch (const opscope::launch::StartError& error) {
    tell(error.what());
    return error.status;
  } catch (const std::bad_alloc&) {
    tell("out of memory; record a shorter run, or use a machine with more");
  } catch (const opscope::base::Error& error) {
    tell(error.kind() == opscope::base::ErrorKind::kBug ? as_own_bug(error) : error.what());
  } catch (const std::system_error& error) {
    tell(error.what());
  } catch (const std::exception& error) {
    tell(as_own_bug(error));
  }
  return kBadUsage;
}
