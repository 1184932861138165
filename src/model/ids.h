// Typed places in a trace's lists, so that the compiler refuses a graph's id where a buffer's belongs.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace opscope::model {

constexpr uint32_t kNone = UINT32_MAX;

// The place of an item in its `List`, or kNone. It converts to and from a plain number, but not to another kind of id.
template <class Item>
class Id {
 public:
  constexpr Id() = default;
  constexpr Id(uint32_t place) : place_(place) {}  // NOLINT(google-explicit-constructor)
  template <class Other>
  explicit Id(Id<Other>) = delete;
  template <class Other>
  bool operator==(Id<Other>) const requires(!std::is_same_v<Item, Other>) = delete;

  constexpr operator uint32_t() const { return place_; }  // NOLINT(google-explicit-constructor)

 private:
  uint32_t place_ = kNone;
};

template <class Item>
class List : public std::vector<Item> {
 public:
  using std::vector<Item>::vector;
  using std::vector<Item>::operator[];
  template <class Other>
  void operator[](Id<Other>) const requires(!std::is_same_v<Item, Other>) = delete;
  template <class Other>
  void operator[](Id<Other>) requires(!std::is_same_v<Item, Other>) = delete;

  Id<Item> next_id() const { return static_cast<uint32_t>(this->size()); }
  Id<Item> id_of(const Item& member) const { return static_cast<uint32_t>(&member - this->data()); }
  Id<Item> add(Item item) {
    this->push_back(std::move(item));
    return next_id() - 1;
  }
};

using BufferId = Id<struct Buffer>;
using CallId = Id<struct Call>;
using ContextId = Id<struct Context>;
using CopyId = Id<struct Copy>;
using FrameId = Id<struct Frame>;
using GraphId = Id<struct Graph>;
using GroupId = Id<struct OpGroup>;
using KernelId = Id<struct Kernel>;
using ProcessId = Id<struct Process>;
using SpanId = Id<struct Span>;
using SplitId = Id<struct Split>;

}  // namespace opscope::model

template <class Item>
// NOLINTNEXTLINE(bugprone-std-namespace-modification): the standard allows this for a type of our own
struct std::hash<opscope::model::Id<Item>> : std::hash<uint32_t> {};
