#include "tune/load/questions.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <random>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode/encoding.h"
#include "base/whole_file.h"

namespace opscope::tune {
namespace {

// A schema's properties are generated in their order, so that must be kept.
using Body = nlohmann::ordered_json;

// Each is one token in the usual vocabularies.
constexpr std::array kPromptWords = {
    "time", "year", "work", "part", "life", "hand", "case", "week", "room", "fact", "home", "area", "book",
    "word", "side", "kind", "head", "hour", "game", "line", "city", "name", "team", "idea", "body", "back",
    "face", "door", "girl", "food", "foot", "plan", "road", "town", "mind", "rate", "cost", "view", "form",
    "land", "tree", "wall", "film", "page", "star", "fire", "ship", "song", "rock", "bird", "wind", "rain",
    "lake", "hill", "farm", "gold", "blue", "cold", "warm", "slow", "fast", "open", "walk", "read"};

std::string text_of(const Body& body) { return body.dump(-1, ' ', false, Body::error_handler_t::replace); }

// Deeper nesting is no request, and writing it out again would recurse as deep.
Body parse_body(std::string_view text) {
  constexpr int kMostDepth = 100;
  bool is_too_deep = false;
  const auto watch = [&](int depth, Body::parse_event_t /*event*/, Body& /*value*/) {
    return !(is_too_deep |= depth > kMostDepth);
  };
  Body body = Body::parse(text, watch, false);
  return is_too_deep ? Body(Body::value_t::discarded) : body;
}

// A list that holds a number is one prompt, made of token ids.
bool asks_several_answers(const Body& body) {
  const auto is_several = [&](const char* key) { return body.contains(key) && body[key].is_number() && body[key] > 1; };
  const Body prompt = body.value("prompt", Body());
  return is_several("n") || is_several("n_cmpl") ||
         (prompt.is_array() && prompt.size() > 1 && std::ranges::none_of(prompt, &Body::is_number));
}

Question question_of(Body entry, const std::string& place) {
  if (entry.is_discarded()) throw base::broken_input(place + " begins like JSON, but is not valid JSON");
  if (entry.is_object() && entry.contains("body")) entry = Body(entry["body"]);
  if (entry.is_string()) entry = {{"prompt", entry}};
  if (!entry.is_object() || !(entry.contains("messages") || entry.contains("prompt")))
    throw base::broken_input(place + " has neither `messages` nor `prompt`");
  if (asks_several_answers(entry))
    throw base::broken_input(
        place + " asks for several answers, whose tokens cannot be timed apart; give each a request of its own");
  return {entry.contains("messages"), text_of(entry)};
}

}  // namespace

std::vector<Question> read_questions(const std::string& path) {
  const std::string text = base::to_utf8(base::read_whole_file(path, kMostRequestFileBytes));
  std::vector<Question> questions;
  if (const Body whole = parse_body(text); whole.is_array()) {
    for (const Body& entry : whole)
      questions.push_back(question_of(entry, fmt::format("{}: request {}", path, questions.size() + 1)));
  } else if (whole.is_object()) {
    questions.push_back(question_of(whole, path));
  } else {
    size_t number = 0;
    for (const std::string& raw : base::split(text, text.find('\n') == std::string::npos ? '\r' : '\n')) {
      ++number;
      const std::string_view line = base::trim(raw);
      if (line.empty()) continue;
      // A sentence in plain text may begin with a quote.
      const Body parsed = line.starts_with('{') || line.starts_with('"') || line == "[" ? parse_body(line) : Body(line);
      questions.push_back(question_of(line.starts_with('"') && !parsed.is_string() ? Body(line) : parsed,
                                      fmt::format("{}:{}", path, number)));
    }
  }
  if (questions.empty()) throw base::broken_input(path + " holds no request");
  return questions;
}

Question synthetic_question(int64_t words, uint32_t seed) {
  // This generator gives the same numbers in every standard library, which the distributions do not.
  std::mt19937 random(seed);
  std::string prompt;
  for (int64_t i = 0; i < words; ++i)
    prompt += fmt::format("{}{}", i == 0 ? "" : " ", kPromptWords[random() % kPromptWords.size()]);
  return {false, text_of({{"prompt", prompt}, {"ignore_eos", true}})};
}

Question ready_to_send(const Question& question, const Asking& asking, uint32_t seed) {
  Body body = Body::parse(question.body);
  if (asking.overrides_length) {
    for (const char* key : {"max_tokens", "max_completion_tokens", "n_predict"}) body.erase(key);
  }
  if (!body.contains("max_completion_tokens") && !body.contains("n_predict"))
    body.emplace("max_tokens", asking.output_tokens);
  if (!asking.model.empty()) body.emplace("model", asking.model);
  body.emplace("seed", seed);
  body["stream"] = true;
  body["stream_options"] = {{"include_usage", true}};
  return {question.is_chat, text_of(body)};
}

}  // namespace opscope::tune
