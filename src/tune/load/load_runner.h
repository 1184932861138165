// Starts a server, waits until it is healthy, warms it up, measures it under a load and stops it.
#pragma once

#include <functional>

#include "flags/gate_spec.h"
#include "tune/load/running_server.h"

namespace opscope::tune {

// Gives a server's gate one client if it has a load, or a limit or an objective that needs one, but neither clients nor
// a rate. Throws if the load does not go with the rest.
void complete_load(flags::GateSpec& gate, const std::string& objective, const flags::Launch& launch, bool is_remote,
                   const flags::Registry& registry);

// `8 clients, with 32 prompts of 256 tokens and answers of 128`.
std::string describe(const flags::Load& load);

class LoadRunner {
 public:
  // Reads the load's file of requests.
  LoadRunner(flags::Load load, const flags::Registry& registry, const std::string& scratch,
             launch::StopRequests& requests, std::function<void(const std::string&)> tell);

  // Moves llama-server and Ollama to a free port on the loopback interface, without TLS and with a key of ours, so that
  // they neither meet a server that is in use nor are open to others. It holds for the next run.
  flags::Launch on_private_port(flags::Launch launch);
  // `result` is set unless the execution has a failure.
  Execution execute(const Job& job, std::optional<LoadResult>& result);
  // Chooses the lengths that were not given, so that they would also fit if the server had `most_slots`. If it has to
  // start the server for that, the job is not yet on a private port. Otherwise the first run does it for itself.
  Execution settle(Job job, int64_t most_slots);
  const flags::Load& load() const { return load_; }

 private:
  Execution with_server(const Job& job, const std::function<void(RunningServer&, const ApiClient&)>& work);
  void choose_lengths(const std::optional<ApiClient::Slots>& slots, int64_t most_slots);
  std::string model_for(const ApiClient& api) const;
  int64_t warm_up(RunningServer& server, const ApiClient& api, const std::string& model, int64_t prompt_tokens) const;
  LoadResult measure(RunningServer& server, const ApiClient& api, const std::string& start_signal);

  flags::Load load_;
  const flags::Registry& registry_;
  std::string output_path_;
  std::string error_path_;
  launch::StopRequests& requests_;
  std::function<void(const std::string&)> tell_;
  std::vector<Question> own_questions_;
  bool is_settled_ = false;
  // Of the next run.
  ApiClient api_;
  int port_ = 0;
  bool is_ollama_ = false;
  bool has_one_model_ = false;
};

}  // namespace opscope::tune
