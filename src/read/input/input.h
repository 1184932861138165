// A window on a stream of bytes, and the layers that turn a file as it was saved into clean text.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace opscope::read {

// Where in a text each run of lines with one origin begins.
using LineOrigins = std::deque<std::pair<size_t, std::string>>;

class Input {
 public:
  // Fills some of the buffer and says how much, or 0 at the end.
  using Source = std::function<size_t(char* buffer, size_t size)>;

  explicit Input(Source source) : source_(std::move(source)) {}
  // The text must outlive it.
  static Source source_of(std::string_view text);
  static Input of(std::string_view text) { return Input(source_of(text)); }

  // All that is buffered, which is less than `at_least` only at the end. Valid until the next call that reads.
  std::string_view peek(size_t at_least) {
    if (end_ - begin_ < at_least) fill(at_least);
    return {buffer_.get() + begin_, end_ - begin_};
  }
  void skip(size_t bytes) { begin_ += bytes; }
  std::string read_all(size_t expected_bytes = 0);

  // Takes the next line with its end, which is LF, CRLF or CR. Empty at the end. Throws past the limit of a line.
  std::string_view read_line();

  // Filled by `cleaned` as the text is read, for as long as this is kept.
  std::shared_ptr<LineOrigins> line_origins;

 private:
  void fill(size_t at_least);

  Source source_;
  std::unique_ptr<char[]> buffer_;
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
  bool ended_ = false;
};

// Undoes gzip or zstd, if the first bytes call for it. Sets `damage` if the stream breaks off.
Input unpacked(Input input, std::string& damage);
// As UTF-8 without a byte order mark.
Input decoded(Input input);
// Each line without colour codes, log prefixes, Markdown fences and the spaces around it.
// It notes the router's port or the Compose service that the prefixes name.
Input cleaned(Input input);

}  // namespace opscope::read
