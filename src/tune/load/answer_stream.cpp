#include "tune/load/answer_stream.h"

#include <nlohmann/json.hpp>

#include "privacy/quoting.h"

namespace opscope::tune {
namespace {

using nlohmann::json;

constexpr size_t kMostLineBytes = size_t{16} << 20;

const json& member_of(const json& object, const char* key) {
  static const json kAbsent;
  const auto found = object.find(key);
  return found == object.end() ? kAbsent : *found;
}

std::optional<int64_t> token_count_in(const json& usage, const char* key) {
  const json& count = member_of(usage, key);
  return count.is_number_unsigned() && count <= INT32_MAX ? std::optional(count.get<int64_t>()) : std::nullopt;
}

bool holds_text(const json& choice) {
  const auto is_filled = [](const json& value) {
    return value.is_string() ? !value.get_ref<const std::string&>().empty() : !value.empty();
  };
  const json& delta = member_of(choice, "delta");
  return is_filled(member_of(choice, "text")) ||
         std::ranges::any_of(std::array{"content", "reasoning_content", "reasoning", "tool_calls"},
                             [&](const char* key) { return is_filled(member_of(delta, key)); });
}

}  // namespace

std::string message_of_error(std::string_view reply) {
  constexpr size_t kQuotedBytes = 200;
  const json parsed = json::parse(reply, nullptr, false);
  const json& error = parsed.contains("error") ? member_of(parsed, "error") : parsed;
  const json& message = error.is_object() ? member_of(error, "message") : error;
  const std::string text = message.is_string() ? message.get<std::string>() : std::string(reply);
  return privacy::quotable(text.substr(0, text.find('\n')), kQuotedBytes, {});
}

bool AnswerStream::take(std::string_view bytes, int64_t now_ns) {
  for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos; bytes.remove_prefix(end + 1)) {
    take_line(unfinished_line_.append(bytes.substr(0, end)), now_ns);
    unfinished_line_.clear();
  }
  unfinished_line_ += bytes;
  if (unfinished_line_.size() > kMostLineBytes) answer_.failure = "got a line of more than 16 MiB";
  return answer_.failure.empty();
}

void AnswerStream::take_line(std::string_view line, int64_t now_ns) {
  const std::string_view field = line.substr(0, line.find(':'));
  if (!answer_.failure.empty() || field.size() == line.size() || (field != "data" && field != "error")) return;
  const std::string_view data = line.substr(field.size() + 1);
  const json event = json::parse(data, nullptr, false);
  if (!event.is_object()) {
    has_ended_ = data.find("[DONE]") != std::string_view::npos;
    if (!has_ended_) answer_.failure = "got an event that is not JSON";
    return;
  }
  // Older builds of llama-server name the field so.
  if (field == "error" || !member_of(event, "error").is_null()) {
    answer_.failure = "ended with an error: " + message_of_error(data);
    return;
  }
  const json& usage = member_of(event, "usage");
  if (const auto tokens = token_count_in(usage, "completion_tokens"); tokens > 0) stated_tokens_ = tokens;
  answer_.prompt_tokens = token_count_in(usage, "prompt_tokens").value_or(answer_.prompt_tokens);
  const json& choices = member_of(event, "choices");
  if (!choices.is_array() || choices.empty()) return;
  const bool has_text = std::ranges::any_of(choices, holds_text);
  // The first event may only name the role, and a token may have no text.
  if (!std::exchange(has_choices_, true) || (has_text && events_with_text_ == 0)) answer_.first_token_ns = now_ns;
  events_with_text_ += has_text ? 1 : 0;
  answer_.last_token_ns = now_ns;
  has_ended_ = has_ended_ || member_of(choices.front(), "finish_reason").is_string();
}

Answer AnswerStream::finish() {
  answer_.tokens = stated_tokens_.value_or(events_with_text_);
  if (answer_.failure.empty() && !has_choices_) answer_.failure = "got no streamed completion";
  if (answer_.failure.empty() && !has_ended_) answer_.failure = "was cut off before its end";
  return answer_;
}

}  // namespace opscope::tune
