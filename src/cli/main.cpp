#include <new>

#include "cli/command.h"
#include "cli/terminal.h"
#include "cli/tuning.h"
#include "launch/child.h"

int main(int argc, char** argv) {
  using namespace opscope::cli;
  try {
    std::vector<Command> commands = {run_command(),     attach_command(), report_command(), diff_command(),
                                     view_command(),    export_command(), query_command(),  peak_command(),
                                     doctor_command(),  flags_command(),  gate_command(),   tune_command(),
                                     compare_command(), replay_command()};
    for (Command& command : commands) add_force_option(command);
    commands.push_back(completions_command(commands));
    commands.push_back(man_command(commands));
    return parse_and_run(commands, {argv + 1, argv + argc});
  } catch (const opscope::launch::StartError& error) {
    tell(error.what());
    return error.status;
  } catch (const std::bad_alloc&) {
    tell("out of memory; record a shorter run, or use a machine with more");
  } catch (const std::exception& error) {
    tell(error.what());
  }
  return kBadUsage;
}
