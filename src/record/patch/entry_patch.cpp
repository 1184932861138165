#include "record/patch/entry_patch.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "record/os/code_pages.h"
#include "record/patch/safety.h"

namespace opscope::record::patch {
namespace {

constexpr std::string_view kForbidden = "the system does not let the program change its code";

template <class Write>
bool while_writable(uintptr_t address, size_t bytes, Write write) {
  if (!make_code_writable(address, bytes)) return false;
  write(reinterpret_cast<char*>(address));
  finish_writing_code(address, bytes);
  return true;
}

// Room for one patch's code, within a jump of the function. It is never freed: a thread may be in it at any time.
uintptr_t allocate_near(uintptr_t function) {
  constexpr uintptr_t kRoomBytes = 128;
  constexpr uintptr_t kStride = uintptr_t{1} << 20;
  const auto is_near = [&](uintptr_t address) {
    return std::max(address, function) - std::min(address, function) < kJumpReachBytes - kStride;
  };
  static uintptr_t next = 0;
  bool found = next % page_bytes() != 0 && is_near(next);
  // Below the program first, since its heap grows upwards from its end.
  for (const uintptr_t step : {-kStride, kStride}) {
    for (uintptr_t hint = (function & -kStride) + step; !found && hint != 0 && is_near(hint); hint += step) {
      const uintptr_t page = map_code_page_near(hint);
      if (page == 0) return 0;
      found = is_near(page);
      if (found) next = page;
      if (!found) unmap_code_page(page);
    }
  }
  return found ? (next += kRoomBytes) - kRoomBytes : 0;
}

}  // namespace

EntryPatch::EntryPatch(void* function, const Replace& replace, const void* observer)
    : function_(reinterpret_cast<uintptr_t>(function)) {
  const Verdict verdict = examine(function_, kJumpBytes);
  refusal_ = verdict.refusal;
  if (refusal_.empty() && !observer && !verdict.may_use_every_register)
    refusal_ = "its callers may rely on its sparing registers";
  const uintptr_t room = refusal_.empty() ? allocate_near(function_) : 0;
  if (refusal_.empty() && room == 0) refusal_ = "there is no free memory near it";
  if (!refusal_.empty()) return;

  Assembler code(room);
  if (observer) code.call_far(observer);
  for (const Instruction& instruction : verdict.displaced) code.move(instruction);
  code.jump(verdict.displaced.back().end());
  Assembler entry(function_);
  entry.jump(observer ? room : code.here());
  if (!observer && code.ok()) code.jump_far(replace(reinterpret_cast<void*>(room)));
  std::ranges::copy(entry.code(), jump_.begin());
  std::memcpy(original_.data(), function, kJumpBytes);
  if (!code.ok() || !entry.ok()) {
    refusal_ = "its first instructions cannot be moved";
  } else if (!while_writable(room, code.code().size(), [&](char* at) { std::ranges::copy(code.code(), at); }) ||
             !while_writable(function_, kJumpBytes, [](char* /*at*/) {})) {
    refusal_ = kForbidden;
  }
}

void EntryPatch::set_applied(bool applied) {
  if (applied == applied_ || !refusal_.empty()) return;
  const auto& bytes = applied ? jump_ : original_;
  const bool written = while_writable(function_, kJumpBytes, [&](char* at) {
    if (!is_atomic()) return static_cast<void>(std::ranges::copy(bytes, at));
    const std::atomic_ref word(*reinterpret_cast<uint64_t*>(function_ & ~uintptr_t{7}));
    uint64_t value = word.load();
    std::memcpy(reinterpret_cast<char*>(&value) + function_ % 8, bytes.data(), bytes.size());
    word.store(value);
  });
  if (written) applied_ = applied;
}

}  // namespace opscope::record::patch
