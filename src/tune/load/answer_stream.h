// Reads the server-sent events of a streamed completion, as OpenAI's API has them.
#pragma once

#include "tune/load/answers.h"

namespace opscope::tune {

class AnswerStream {
 public:
  explicit AnswerStream(int64_t sent_ns) : answer_{sent_ns} {}

  // Bytes may be cut anywhere. Returns false once there is no use in more.
  bool take(std::string_view bytes, int64_t now_ns);
  Answer finish();

 private:
  void take_line(std::string_view line, int64_t now_ns);

  Answer answer_;
  std::string unfinished_line_;
  std::optional<int64_t> stated_tokens_;
  int64_t events_with_text_ = 0;
  bool has_choices_ = false;
  bool has_ended_ = false;
};

// The message in a reply such as `{"error": {"message": "…"}}`, or else the reply itself, shortened for quoting.
std::string message_of_error(std::string_view reply);

}  // namespace opscope::tune
