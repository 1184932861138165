// The requests that a server is sent: synthetic ones, or the user's.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opscope::tune {

constexpr uint64_t kMostRequestFileBytes = uint64_t{256} << 20;

struct Question {
  bool is_chat = false;
  std::string body;  // a JSON object
};

// What every request of a run is given.
struct Asking {
  std::string model;  // unless it names one
  int64_t output_tokens = 0;
  bool overrides_length = false;  // rather than filling in where a request has none
};

// Each line is a request of OpenAI's API with `messages` or a `prompt`, a line of its batch files, a JSON string, or a
// prompt in plain text. The whole file may also be one JSON array of those. Throws an error that names the line.
std::vector<Question> read_questions(const std::string& path);

// Random words of equal length, which differ from the first on, so that no prompt comes from the cache.
Question synthetic_question(int64_t words, uint32_t seed);

// Has it streamed, with its counts of tokens.
Question ready_to_send(const Question& question, const Asking& asking, uint32_t seed);

}  // namespace opscope::tune
