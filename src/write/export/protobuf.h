// Appends the fields of a Protocol Buffers message to a text: https://protobuf.dev/programming-guides/encoding/
#pragma once

#include <array>
#include <bit>
#include <string>
#include <string_view>

#include "capture/wire.h"

namespace opscope::write {

class Message {
 public:
  explicit Message(std::string& bytes) : bytes_(bytes) {}
  // A field of `outer`, which gets no other until this one is gone.
  Message(Message& outer, uint32_t field) : bytes_(outer.bytes_) {
    add_key(field, kSized);
    nested_from_ = bytes_.size();
  }
  ~Message() {
    if (nested_from_ != 0) insert_varint(nested_from_, bytes_.size() - nested_from_);
  }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  // Also for an enum or a bool, and for a signed number that is not an sint.
  void add_integer(uint32_t field, std::integral auto value) {
    add_key(field, kVarint);
    insert_varint(bytes_.size(), static_cast<uint64_t>(value));
  }
  void add_fixed64(uint32_t field, uint64_t value) {
    add_key(field, kFixed64);
    for (int shift = 0; shift < 64; shift += 8) bytes_ += static_cast<char>(value >> shift);
  }
  void add_double(uint32_t field, double value) { add_fixed64(field, std::bit_cast<uint64_t>(value)); }
  // Also for a message that is encoded already.
  void add_string(uint32_t field, std::string_view text) {
    const Message sized(*this, field);
    bytes_ += text;
  }

 private:
  static constexpr uint32_t kVarint = 0, kFixed64 = 1, kSized = 2;

  void add_key(uint32_t field, uint32_t wire_type) { insert_varint(bytes_.size(), field << 3 | wire_type); }
  void insert_varint(size_t at, uint64_t value) {
    std::array<uint8_t, 10> encoded{};
    const auto size = static_cast<size_t>(capture::put_varint(encoded.data(), value) - encoded.data());
    bytes_.insert(at, reinterpret_cast<const char*>(encoded.data()), size);
  }

  std::string& bytes_;
  size_t nested_from_ = 0;
};

}  // namespace opscope::write
