#include "read/input/input.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "read/input/limits.h"

namespace opscope::read {
namespace {

constexpr size_t kLeastBufferBytes = size_t{64} << 10;

}  // namespace

Input::Source Input::source_of(std::string_view text) {
  return [text](char* buffer, size_t size) mutable {
    const size_t count = text.copy(buffer, size);
    text.remove_prefix(count);
    return count;
  };
}

void Input::fill(size_t at_least) {
  while (!ended_ && end_ - begin_ < at_least) {
    if (end_ == capacity_) {
      const size_t held = end_ - begin_;
      capacity_ = std::max({capacity_, 2 * held, kLeastBufferBytes});
      auto next = capacity_ == end_ ? std::move(buffer_) : std::make_unique_for_overwrite<char[]>(capacity_);
      if (held > 0) std::memmove(next.get(), (buffer_ ? buffer_ : next).get() + begin_, held);
      buffer_ = std::move(next);
      begin_ = 0;
      end_ = held;
    }
    const size_t count = source_(buffer_.get() + end_, capacity_ - end_);
    ended_ = count == 0;
    end_ += count;
  }
}

std::string Input::read_all(size_t expected_bytes) {
  std::string all;
  all.reserve(expected_bytes);
  for (std::string_view part; !(part = peek(1)).empty(); skip(part.size())) all += part;
  return all;
}

std::string_view Input::read_line() {
  std::string_view text;
  size_t length = 0;
  // One byte more than the line is needed, to tell CR from CRLF.
  do {
    text = peek(length + 2);
    while (length < text.size() && text[length] != '\n' && text[length] != '\r') ++length;
    if (length > limit::kLineBytes)
      throw base::broken_input(fmt::format("a line is longer than the limit of {} MiB", limit::kLineBytes >> 20));
  } while (length + 2 > text.size() && !ended_);
  text = text.substr(0, length + (text.substr(length).starts_with("\r\n") ? 2 : 1));
  skip(text.size());
  return text;
}

}  // namespace opscope::read
