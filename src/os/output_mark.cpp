#include "os/output_mark.h"

#include "base/digest.h"
#include "base/whole_file.h"
#include "os/descriptors.h"

namespace opscope::os {
namespace {

constexpr const char* kMarkAttribute = "user.opscope.output";

// Enough to tell that someone has edited a preset, or written something else there.
std::string start_of(int file) { return read_start(file, size_t{1} << 20); }

std::string mark_for(int file, const base::OutputKind& kind, std::string_view start) {
  return std::string(kind.name) + " " + std::to_string(size_of(file)) + " " + std::to_string(base::digest_of(start));
}

bool begins_as(std::string_view start, const base::OutputKind& kind) {
  constexpr size_t kSoonBytes = 1024;
  return !kind.beginning.empty() && start.starts_with(kind.beginning) &&
         start.substr(0, kSoonBytes).find(kind.soon_after) != std::string_view::npos;
}

}  // namespace

void mark_as_output(int file, const base::OutputKind& kind) {
  write_attribute(file, kMarkAttribute, mark_for(file, kind, start_of(file)));
}

bool is_model_file(const std::string& path) {
  const std::string start = base::read_start_of_file(path, 4);
  return start == "GGUF" || start == "lmgg" || path.ends_with(".safetensors") || path.ends_with(".ckpt") ||
         path.ends_with(".onnx");
}

bool is_output_of_kind(const std::string& path, const base::OutputKind& kind) {
  const int file = open_to_read(path);
  if (file < 0) return false;
  const std::string start = start_of(file);
  const bool is_own = begins_as(start, kind) || read_attribute(file, kMarkAttribute) == mark_for(file, kind, start);
  close_file(file);
  return is_own;
}

}  // namespace opscope::os
