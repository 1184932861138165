#include "tune/load/load_runner.h"

#include <fmt/ranges.h>

#include <random>

#include "base/error.h"
#include "base/plural.h"
#include "base/text.h"
#include "os/process.h"

namespace opscope::tune {
namespace {

constexpr uint32_t kUsualPromptTokens = 256;
constexpr uint32_t kUsualOutputTokens = 128;
// A prompt's length is only as exact as a word's.
constexpr int64_t kSpareTokens = 8;
constexpr uint32_t kRequestsPerClient = 4;
constexpr uint32_t kFewestRequestsAtRate = 16;
constexpr double kSecondsAtRate = 10;
// Above the seeds of the measured requests, so that none of those is in the cache.
constexpr uint32_t kWarmUpSeed = 1U << 30;

}  // namespace

void complete_load(flags::GateSpec& gate, const std::string& objective, const flags::Launch& launch, bool is_remote,
                   const flags::Registry& registry) {
  const std::string tool = flags::tool_of(launch.command, registry);
  const bool asks_clients = flags::is_load_metric(objective) ||
                            std::ranges::any_of(gate.limits, flags::is_load_metric, &flags::Limit::metric);
  flags::Load& load = gate.load;
  if (!load.is_given() && !(asks_clients && base::is_among(tool, {"llama-server", "ollama"}))) return;
  if (load.rate == 0) load.clients = std::max(load.clients, 1U);
  if (tool.starts_with("llama-") && !tool.starts_with("llama-server") && tool != "llama-swap")
    throw base::usage_error(fmt::format("a load needs a server, and {} is none", tool));
  if (is_remote)
    throw base::usage_error("a server is driven only on this machine, so a load does not go with --prefix");
  if (!gate.bench.empty()) throw base::usage_error("give either --bench, or a load such as --clients 4");
  if (!load.requests_file.empty() && load.prompt_tokens > 0)
    throw base::usage_error("--prompt-tokens is for synthetic prompts, and does not go with --requests");
  for (const flags::Limit& limit : gate.limits) {
    if (flags::is_load_metric(limit.metric) && limit.is_maximum == (limit.metric == "throughput"))
      throw base::usage_error(fmt::format("{} takes a {}", limit.metric, limit.is_maximum ? "minimum" : "maximum"));
  }
}

std::string describe(const flags::Load& load) {
  const std::string pace = load.rate > 0 ? base::count_with_noun(load.rate, "request") + " a second"
                                         : base::count_with_noun(load.clients, "client");
  if (!load.requests_file.empty())
    return fmt::format("{}, with {} from a file", pace, base::count_with_noun(load.request_count, "request"));
  return fmt::format("{}, with {} of {} tokens and answers of {}", pace,
                     base::count_with_noun(load.request_count, "synthetic prompt"), load.prompt_tokens,
                     load.output_tokens);
}

LoadRunner::LoadRunner(flags::Load load, const flags::Registry& registry, const std::string& scratch,
                       launch::StopRequests& requests, std::function<void(const std::string&)> tell)
    : load_(std::move(load)),
      registry_(registry),
      output_path_(scratch + "/server-output"),
      error_path_(scratch + "/server-errors"),
      requests_(requests),
      tell_(std::move(tell)) {
  if (!load_.requests_file.empty()) own_questions_ = read_questions(load_.requests_file);
  if (load_.request_count > 0) return;
  load_.request_count = !own_questions_.empty() ? static_cast<uint32_t>(own_questions_.size())
                        : load_.rate > 0
                            ? std::max(static_cast<uint32_t>(load_.rate * kSecondsAtRate), kFewestRequestsAtRate)
                            : load_.clients * kRequestsPerClient;
}

flags::Launch LoadRunner::on_private_port(flags::Launch launch) {
  const std::string tool = flags::tool_of(launch.command, registry_);
  const flags::Variables variables = launch.applied_to(os::environment());
  const auto given = [&](const char* flag, const char* variable) {
    return flags::switch_value(launch.command, flag, registry_)
        .value_or(variables.contains(variable) ? variables.at(variable) : "");
  };
  const std::string keys = given("--api-key", "LLAMA_API_KEY");
  api_ = {{}, given("--api-prefix", "LLAMA_ARG_API_PREFIX"), keys.substr(0, keys.find(','))};
  has_one_model_ =
      tool == "llama-server" && !(given("-m", "LLAMA_ARG_MODEL") + given("-hf", "LLAMA_ARG_HF_REPO")).empty();
  is_ollama_ = tool == "ollama";
  port_ = base::is_among(tool, {"llama-server", "ollama"}) ? os::free_loopback_port() : 0;
  if (is_ollama_) launch.set_variable("OLLAMA_HOST", fmt::format("127.0.0.1:{}", port_));
  if (tool != "llama-server") return launch;
  const bool has_key = !(keys + given("--api-key-file", "LLAMA_ARG_API_KEY_FILE")).empty();
  for (const auto& [flag, variable] : {std::pair("--host", "LLAMA_ARG_HOST"),
                                       {"--port", "LLAMA_ARG_PORT"},
                                       {"--api-key", "LLAMA_API_KEY"},
                                       {"--api-key-file", "LLAMA_ARG_API_KEY_FILE"},
                                       {"--ssl-key-file", "LLAMA_ARG_SSL_KEY_FILE"},
                                       {"--ssl-cert-file", "LLAMA_ARG_SSL_CERT_FILE"}}) {
    flags::replace_switch(launch.command, flag, {}, registry_);
    if (variables.contains(variable)) launch.set_variable(variable, std::nullopt);
  }
  launch.command.insert(launch.command.end(), {"--host", "127.0.0.1", "--port", std::to_string(port_)});
  if (has_key) {
    std::random_device random;
    launch.set_variable("LLAMA_API_KEY",
                        api_.key = fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random()));
  }
  return launch;
}

Execution LoadRunner::with_server(const Job& job, const std::function<void(RunningServer&, const ApiClient&)>& work) {
  Execution execution;
  try {
    RunningServer server({job.launch.command, job.launch.applied_to(os::environment()), "", output_path_, error_path_},
                         job.timeout_ns, requests_);
    work(server, server.await_health(api_, port_));
    // It was told to stop, so how it ends says nothing.
    if (const auto ending = server.shut_down(); ending && ending->peak_resident_bytes > 0)
      execution.peak_resident_bytes = ending->peak_resident_bytes;
  } catch (const ServerFailure& failure) {
    execution.failure_id = failure.id;
    execution.failure = failure.text;
  }
  requests_.throw_if_requested();
  execution.output = read_log(output_path_);
  execution.errors = read_log(error_path_);
  return execution;
}

void LoadRunner::choose_lengths(const std::optional<ApiClient::Slots>& slots, int64_t most_slots) {
  if (std::exchange(is_settled_, true)) return;
  if (own_questions_.empty()) {
    const int64_t room =
        slots ? slots->tokens * slots->count / std::max(most_slots, slots->count) - kSpareTokens : INT32_MAX;
    const auto fitting = [](int64_t usual, int64_t left) {
      return static_cast<uint32_t>(std::clamp<int64_t>(left, 1, usual));
    };
    if (load_.output_tokens == 0)
      load_.output_tokens =
          fitting(kUsualOutputTokens, load_.prompt_tokens > 0 ? room - load_.prompt_tokens : room / 3);
    if (load_.prompt_tokens == 0) load_.prompt_tokens = fitting(kUsualPromptTokens, room - load_.output_tokens);
  }
  tell_("the load is " + describe(load_));
}

Execution LoadRunner::settle(Job job, int64_t most_slots) {
  if (!own_questions_.empty() || (load_.prompt_tokens > 0 && load_.output_tokens > 0)) {
    choose_lengths({}, most_slots);
    return {};
  }
  job.launch = on_private_port(job.launch);
  return with_server(job,
                     [&](RunningServer& /*server*/, const ApiClient& api) { choose_lengths(api.slots(), most_slots); });
}

std::string LoadRunner::model_for(const ApiClient& api) const {
  if (!load_.served_model.empty() || has_one_model_) return load_.served_model;
  const std::vector<std::string> names = api.models();
  if (names.size() > 1)
    throw base::usage_error(
        fmt::format("the server has several models; choose one with --served-model: {}", fmt::join(names, ", ")));
  if (names.empty() && is_ollama_)
    throw base::usage_error("Ollama has no model; get one with `ollama pull`, or set OLLAMA_MODELS");
  return names.empty() ? "" : names[0];
}

// Returns how many words make a prompt of `prompt_tokens`. Two short prompts tell what a word costs in this model's
// tokens, and what a template adds. Then all the clients ask at once, one of them at full length, so that a GPU has
// loaded its kernels for batches of every size.
int64_t LoadRunner::warm_up(RunningServer& server, const ApiClient& api, const std::string& model,
                            int64_t prompt_tokens) const {
  constexpr int64_t kFewWords = 2;
  constexpr int64_t kMoreWords = 10;
  constexpr uint32_t kMostClients = 64;
  constexpr int64_t kShortAnswerTokens = 8;
  uint32_t seed = kWarmUpSeed;
  const auto question = [&](int64_t words) {
    ++seed;
    return ready_to_send(synthetic_question(words, seed), {model, kShortAnswerTokens}, seed);
  };
  const std::vector<Answer> samples = server.drive(api, {question(kFewWords), question(kMoreWords)}, 1, 0, "warm-up ");
  const auto added_tokens = static_cast<double>(samples[1].prompt_tokens - samples[0].prompt_tokens);
  const int64_t word_tokens = std::max<int64_t>(std::llround(added_tokens / (kMoreWords - kFewWords)), 1);
  const int64_t words =
      std::max<int64_t>(kFewWords + (prompt_tokens - std::max(samples[0].prompt_tokens, kFewWords)) / word_tokens, 1);
  std::vector<Question> together = {question(words)};
  while (together.size() < std::min(load_.clients, kMostClients)) together.push_back(question(kMoreWords));
  server.drive(api, together, kMostClients, 0, "warm-up ");
  return words;
}

LoadResult LoadRunner::measure(RunningServer& server, const ApiClient& api, const std::string& start_signal) {
  const std::optional<ApiClient::Slots> slots = api.slots();
  choose_lengths(slots, 0);
  // The server would cut the answers short, and so seem faster.
  if (slots && own_questions_.empty() && load_.prompt_tokens + load_.output_tokens > slots->tokens) {
    throw ServerFailure{"request", fmt::format("a slot holds {} tokens, too few for a prompt of {} and an answer of {}",
                                               slots->tokens, load_.prompt_tokens, load_.output_tokens)};
  }
  const Asking asking{model_for(api), load_.output_tokens > 0 ? load_.output_tokens : kUsualOutputTokens,
                      load_.output_tokens > 0};
  const int64_t words =
      warm_up(server, api, asking.model,
              own_questions_.empty() ? load_.prompt_tokens
                                     : std::min<int64_t>(kUsualPromptTokens, slots ? slots->tokens / 2 : INT32_MAX));
  if (!start_signal.empty()) server.start_recording(start_signal);
  std::vector<Question> questions;
  for (uint32_t i = 0; i < load_.request_count; ++i)
    questions.push_back(ready_to_send(
        own_questions_.empty() ? synthetic_question(words, i) : own_questions_[i % own_questions_.size()], asking, i));
  return {server.drive(api, std::move(questions), load_.clients, load_.rate)};
}

Execution LoadRunner::execute(const Job& job, std::optional<LoadResult>& result) {
  const WrittenFiles products(job.products);
  Execution execution = with_server(
      job, [&](RunningServer& server, const ApiClient& api) { result = measure(server, api, job.start_signal); });
  if (result) execution.wall_ns = result->duration_ns();
  execution.products = products.paths();
  return execution;
}

}  // namespace opscope::tune
