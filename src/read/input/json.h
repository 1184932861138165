// JSON as profilers write it: too large to hold, and often cut short or not quite valid. A stream hands out the text
// of one record at a time, and a parser turns that into a value.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "read/input/input.h"

namespace opscope::read {

struct Json {
  enum class Kind : uint8_t { kNull, kScalar, kString, kArray, kObject };

  Kind kind = Kind::kNull;
  std::string_view key;
  std::string_view text;  // a string's contents, or a number or boolean as it was written
  std::vector<Json> items;

  explicit operator bool() const { return kind != Kind::kNull; }
  // Null if there is none.
  const Json& operator[](std::string_view name) const;
  const Json& at(size_t index) const;

  // The number times 10 to the power of `shift`, rounded, from its digits: a double cannot hold an epoch's
  // nanoseconds. A number in quotes will do.
  std::optional<int64_t> integer(int shift = 0) const;
};

class JsonParser {
 public:
  JsonParser();
  ~JsonParser();
  JsonParser(const JsonParser&) = delete;
  JsonParser& operator=(const JsonParser&) = delete;

  // Null if malformed. Raw control characters and invalid UTF-8 in strings are accepted. Valid until the next call.
  const Json& parse(std::string_view text);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The length of the value that the text begins with, or nothing if it goes on. Throws past the limit of nesting.
std::optional<size_t> json_value_length(std::string_view text);

// Where the first line that begins an object, or an array of them, starts.
std::optional<size_t> find_json(std::string_view text);
bool has_json_key(std::string_view text, std::string_view key);

class JsonStream {
 public:
  explicit JsonStream(Input& input) : input_(input) {}

  // Takes the bracket if it comes next.
  bool enter(char bracket);
  // Each gives nothing once the object or array has closed, or the file has ended.
  std::optional<std::string> next_key();
  std::optional<std::string_view> next_item();
  // The value after a key. Like an item, it is valid until the next call.
  std::string_view value();

  // The text from the next item on, for a reader that knows a quicker way to its end.
  std::string_view look_ahead(size_t bytes);
  void skip(size_t bytes) { input_.skip(bytes); }

  bool is_cut_short() const { return cut_short_; }

 private:
  bool closes(char bracket);

  Input& input_;
  bool cut_short_ = false;
};

}  // namespace opscope::read
