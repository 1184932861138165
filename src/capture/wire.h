// The byte encoding of records: tag, length, then the fields in order. Nothing here allocates.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

namespace opscope::capture {

using Bytes = std::span<const uint8_t>;

constexpr size_t kMaxVarintBytes = 10;
constexpr size_t kRecordHeaderBytes = 3;
constexpr size_t kMaxRecordBytes = 0xFFFF;

inline uint8_t* put_varint(uint8_t* at, uint64_t value) {
  while (value >= 0x80) {
    *at++ = static_cast<uint8_t>(value | 0x80);
    value >>= 7;
  }
  *at++ = static_cast<uint8_t>(value);
  return at;
}

// Returns false if the number is cut short or longer than 64 bits allow.
inline bool get_varint(const uint8_t*& at, const uint8_t* end, uint64_t& value) {
  value = 0;
  for (unsigned shift = 0; at < end && shift < 64; shift += 7) {
    const uint8_t byte = *at++;
    value |= static_cast<uint64_t>(byte & 0x7F) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

constexpr uint64_t zigzag(int64_t value) {
  return (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63);
}
constexpr int64_t unzigzag(uint64_t value) { return static_cast<int64_t>((value >> 1) ^ (0 - (value & 1))); }

// A list with a fixed capacity, stored as a count and the items.
template <class T, size_t Capacity>
struct List {
  std::array<T, Capacity> items{};
  size_t size = 0;

  void push(T item) {
    if (size < Capacity) items[size++] = item;
  }
  bool full() const { return size == Capacity; }
  const T* begin() const { return items.data(); }
  const T* end() const { return items.data() + size; }
};

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

class Encoder {
 public:
  Encoder(uint8_t* begin, uint8_t* end) : at_(begin), end_(end) {}

  template <class... Fields>
  void operator()(const Fields&... fields) {
    (put(fields), ...);
  }
  // Null once a field has not fitted.
  uint8_t* position() const { return at_; }

 private:
  bool fits(size_t bytes) {
    if (at_ && static_cast<size_t>(end_ - at_) < bytes) at_ = nullptr;
    return at_ != nullptr;
  }
  template <Number T>
  void put(T value) {
    if (!fits(kMaxVarintBytes)) return;
    if constexpr (std::is_signed_v<T>) {
      at_ = put_varint(at_, zigzag(value));
    } else {
      at_ = put_varint(at_, static_cast<uint64_t>(value));
    }
  }
  void put(float value) { put(std::bit_cast<uint32_t>(value)); }
  void put(Bytes bytes) {
    put(bytes.size());
    if (fits(bytes.size())) at_ = std::copy(bytes.begin(), bytes.end(), at_);
  }
  void put(std::string_view text) { put(Bytes(reinterpret_cast<const uint8_t*>(text.data()), text.size())); }
  template <class T, size_t N>
  void put(const std::array<T, N>& items) {
    for (const T& item : items) put(item);
  }
  template <class T, size_t N>
  void put(const List<T, N>& list) {
    put(list.size);
    for (const T& item : list) put(item);
  }

  uint8_t* at_;
  uint8_t* end_;
};

// Fields that an older writer did not know keep their defaults; those that a newer one added are ignored.
class Decoder {
 public:
  explicit Decoder(Bytes bytes) : at_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  template <class... Fields>
  void operator()(Fields&... fields) {
    ((ok_ && at_ < end_ ? get(fields) : void()), ...);
  }
  bool ok() const { return ok_; }

 private:
  template <Number T>
  void get(T& value) {
    uint64_t raw = 0;
    ok_ = ok_ && get_varint(at_, end_, raw);
    if constexpr (std::is_signed_v<T>) {
      value = static_cast<T>(unzigzag(raw));
    } else {
      value = static_cast<T>(raw);
    }
  }
  void get(float& value) {
    uint32_t bits = 0;
    get(bits);
    value = std::bit_cast<float>(bits);
  }
  void get(Bytes& bytes) {
    size_t size = 0;
    get(size);
    ok_ = ok_ && size <= static_cast<size_t>(end_ - at_);
    if (!ok_) return;
    bytes = Bytes(at_, size);
    at_ += size;
  }
  void get(std::string_view& text) {
    Bytes bytes;
    get(bytes);
    text = {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
  template <class T, size_t N>
  void get(std::array<T, N>& items) {
    for (T& item : items) get(item);
  }
  template <class T, size_t N>
  void get(List<T, N>& list) {
    size_t size = 0;
    get(size);
    ok_ = ok_ && size <= N;
    list.size = ok_ ? size : 0;
    for (size_t i = 0; i < list.size; ++i) get(list.items[i]);
  }

  const uint8_t* at_;
  const uint8_t* end_;
  bool ok_ = true;
};

// Returns the end of the record, or null if it does not fit.
template <class Record>
uint8_t* encode_record(Record& record, uint8_t* at, uint8_t* end) {
  if (static_cast<size_t>(end - at) < kRecordHeaderBytes) return nullptr;
  uint8_t* body = at + kRecordHeaderBytes;
  Encoder encoder(body, body + std::min(static_cast<size_t>(end - body), kMaxRecordBytes));
  record.fields(encoder);
  if (!encoder.position()) return nullptr;
  const auto size = static_cast<size_t>(encoder.position() - body);
  at[0] = static_cast<uint8_t>(Record::kTag);
  at[1] = static_cast<uint8_t>(size);
  at[2] = static_cast<uint8_t>(size >> 8);
  return encoder.position();
}

// One record, not yet decoded.
struct RawRecord {
  uint8_t tag = 0;
  Bytes whole;

  Bytes body() const { return whole.subspan(kRecordHeaderBytes); }
  // Takes the first off `bytes`. False if they do not begin with a whole record.
  bool take_from(Bytes& bytes) {
    if (bytes.size() < kRecordHeaderBytes) return false;
    const size_t size = kRecordHeaderBytes + (bytes[1] | static_cast<size_t>(bytes[2]) << 8);
    if (size > bytes.size()) return false;
    tag = bytes[0];
    whole = bytes.first(size);
    bytes = bytes.subspan(size);
    return true;
  }
  // Fields that are malformed, and those after them, keep their defaults.
  template <class Record>
  Record as() const {
    Record record;
    Decoder decoder(body());
    record.fields(decoder);
    return record;
  }
};

template <class... Records>
struct RecordSet {};

// Calls `visit(record)` for each record of a type in the set and skips the others. Returns false if any is malformed.
template <class... Records, class Visitor>
bool for_each_record(RecordSet<Records...> /*wanted*/, Bytes bytes, Visitor&& visit) {
  bool ok = true;
  const auto decode = [&](auto record, Bytes body) {
    Decoder decoder(body);
    record.fields(decoder);
    if (decoder.ok()) visit(record);
    ok = ok && decoder.ok();
    return true;
  };
  for (RawRecord raw; raw.take_from(bytes);)
    (void)((raw.tag == static_cast<uint8_t>(Records::kTag) && decode(Records{}, raw.body())) || ...);
  return ok && bytes.empty();
}

}  // namespace opscope::capture
