// What a program is doing, such as reading a prompt.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <memory>
#include <string>

namespace opscope::analyze {

constexpr std::array<std::string_view, 9> kPhaseNames = {"load",  "warmup", "depth-fill", "prefill", "decode",
                                                         "mixed", "draft",  "encode",     "compute"};

// One of the kinds that llama.cpp has, or any other by its name. Phases of different runs compare by their names.
class Phase {
 public:
  enum Kind : uint8_t { kLoad, kWarmup, kDepthFill, kPrefill, kDecode, kMixed, kDraft, kEncode, kCompute, kOther };

  Phase(Kind kind = kCompute) : kind_(kind) {}  // NOLINT(google-explicit-constructor): `phase == Phase::kLoad`
  explicit Phase(std::string_view name)
      : kind_(static_cast<Kind>(std::ranges::find(kPhaseNames, name) - kPhaseNames.begin())) {
    if (kind_ == kOther) name_ = std::make_shared<const std::string>(name);
  }

  Kind kind() const { return kind_; }
  std::string name() const { return name_ ? *name_ : std::string(kPhaseNames[kind_]); }

  std::strong_ordering operator<=>(const Phase& other) const {
    return name_ && other.name_ ? *name_ <=> *other.name_ : kind_ <=> other.kind_;
  }
  bool operator==(const Phase& other) const { return std::is_eq(*this <=> other); }

 private:
  Kind kind_;
  std::shared_ptr<const std::string> name_;  // only of another kind
};

}  // namespace opscope::analyze
