// Interned strings.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace opscope::model {

enum class StringId : uint32_t { kEmpty = 0 };

class Strings {
 public:
  Strings() { intern(""); }
  Strings(Strings&&) = default;
  Strings& operator=(Strings&&) = default;
  Strings(const Strings&) = delete;
  Strings& operator=(const Strings&) = delete;
  ~Strings() = default;

  // Named, since a run can have millions.
  Strings copy() const {
    Strings other;
    other.texts_ = texts_;
    other.rewrite(std::identity());
    return other;
  }

  StringId intern(std::string_view text) {
    if (const auto found = ids_.find(text); found != ids_.end()) return found->second;
    const auto id = static_cast<StringId>(texts_.size());
    ids_.emplace(texts_.emplace_back(text), id);
    return id;
  }
  const std::string& operator[](StringId id) const { return texts_[static_cast<size_t>(id)]; }
  size_t size() const { return texts_.size(); }
  // Ids stay as they are, even if two texts become the same.
  void rewrite(const auto& change) {
    ids_.clear();
    for (size_t id = 0; id < texts_.size(); ++id)
      ids_.emplace(texts_[id] = change(texts_[id]), static_cast<StringId>(id));
  }

 private:
  std::deque<std::string> texts_;  // which never moves them
  std::unordered_map<std::string_view, StringId> ids_;
};

}  // namespace opscope::model
