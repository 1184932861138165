// Talks to one server through its OpenAI-compatible API. It follows no redirection, and uses no proxy.
#pragma once

#include "os/sockets.h"
#include "tune/load/answers.h"
#include "tune/load/questions.h"

namespace opscope::tune {

// Several threads may use one at once. Each request has a connection of its own.
struct ApiClient {
  struct Slots {
    int64_t count = 0;
    int64_t tokens = 0;  // of each
  };

  // Empty if it is healthy.
  std::string why_unhealthy() const;
  std::vector<std::string> models() const;
  // Only llama-server tells.
  std::optional<Slots> slots() const;
  // `due_ns` is when its time starts to count.
  Answer ask(const Question& question, int64_t due_ns) const;

  os::LoopbackAddress address;
  std::string prefix;  // of every path
  std::string key;
  int64_t patience_ns = 0;  // with a server that sends nothing
};

}  // namespace opscope::tune
