// A stretch of an OpenCL program, as its manifest describes it. Every function throws an error with a cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace opscope::bundle {

constexpr int kBundleVersion = 1;
constexpr const char* kManifestName = "manifest.json";
inline constexpr std::array<const char*, 2> kSubfolders = {"data", "programs"};
// Stands in a bundle from when the recorder has created the subfolders until the manifest is there.
constexpr const char* kUnfinishedMarkName = ".opscope-unfinished";
constexpr size_t kMaxSteps = 4096;
constexpr uint64_t kMaxBundleBytes = uint64_t{4} << 30;
constexpr uint64_t kMaxTextBytes = uint64_t{32} << 20;

struct File {
  std::string path;      // within the bundle; empty for none
  std::string checksum;  // empty for a file that may be edited

  explicit operator bool() const { return !path.empty(); }
};

struct Program {
  std::string id;
  File source;
  File binary;  // only if there is no source
  std::string options;
};

// The numbers are OpenCL's.
struct Image {
  uint64_t type = 0;
  uint64_t channel_order = 0;
  uint64_t channel_type = 0;
  uint64_t width = 0;
  uint64_t height = 0;
  uint64_t depth = 0;
  uint64_t array_size = 0;
  uint64_t row_pitch = 0;  // only over a buffer
};

// A buffer or an image. One with a parent is a view of it, and has no data of its own.
struct Memory {
  std::string id;
  uint64_t bytes = 0;
  std::optional<Image> image;
  std::string parent;
  uint64_t offset = 0;
  File initial;   // zeros without one
  File expected;  // none if it ends as it began
};

struct Argument {
  enum class Kind : uint8_t { kValue, kMemory, kLocal, kSampler };
  Kind kind = Kind::kValue;
  std::string name;  // both empty unless the driver told
  std::string type;
  std::string value;   // its bytes
  std::string memory;  // empty for a null pointer
  uint64_t local_bytes = 0;
  std::vector<uint64_t> sampler;  // normalised coordinates, addressing mode and filter
};

// A launch; or what the program did to a memory between two of them, which is a write or a copy.
struct Step {
  enum class Kind : uint8_t { kLaunch, kWrite, kCopy };
  Kind kind = Kind::kLaunch;
  std::string id;
  std::string kernel;
  std::string program;
  std::vector<uint64_t> global;
  std::vector<uint64_t> local;  // empty for the driver's choice
  std::vector<uint64_t> offset;
  std::vector<Argument> arguments;

  std::string target;
  File data;
  std::string source;
  uint64_t source_offset = 0;
  uint64_t target_offset = 0;
  uint64_t bytes = 0;
};

// What the user has said about a bundle that computes softmax(Q·Kᵀ × scale + mask)·V.
struct Attention {
  std::string q;
  std::string k;
  std::string v;
  std::string mask;  // may be empty
  std::string output;
  uint64_t heads = 0;
  uint64_t kv_heads = 0;
  uint64_t head_size = 0;
  uint64_t queries = 0;
  uint64_t keys = 0;
  bool is_half = false;
  bool inputs_by_token = false;  // [token][head][value] rather than [head][token][value]
  bool output_by_token = false;
  double scale = 1;
  std::vector<std::string> key_count;  // arguments that take the number of keys in use

  uint64_t value_bytes() const { return is_half ? 2 : 4; }
  uint64_t query_bytes() const { return heads * queries * head_size * value_bytes(); }
  uint64_t key_bytes() const { return kv_heads * keys * head_size * value_bytes(); }
};

// Turns the bytes of a manifest or a source into UTF-8. The caller provides it, since a recorder has no library for it.
using TextDecoder = std::function<std::string(std::string_view bytes)>;

struct Bundle {
  std::filesystem::path folder;
  TextDecoder decode_text;
  std::string device;
  std::string driver;
  std::vector<Program> programs;
  std::vector<Memory> memory;
  std::vector<Step> steps;
  std::string output;
  std::map<std::string, std::vector<std::string>> schedules;
  std::optional<Attention> attention;

  // By its id or its position. `role` says who asks, for the error.
  const Memory& find_memory(const std::string& id, std::string_view role) const;
  // The same, which must be no view and hold so many bytes.
  const Memory& find_storage(const std::string& id, std::string_view role, uint64_t least_bytes = 0) const;
  // By its id, or else every launch of that kernel; `*` is all launches.
  std::vector<Step*> find_launches(const std::string& name);
  // `STEP.ARGUMENT`, where the argument is a name or a position.
  std::vector<Argument*> find_values(const std::string& name);
  // The positions of these steps, or of all if there are none.
  std::vector<size_t> order_of(const std::vector<std::string>& ids) const;
};

// Reads the manifest, and checks it and every file that it names.
Bundle load(const std::filesystem::path& folder, const TextDecoder& decode_text);
// The manifest alone, with no folder.
Bundle parse_manifest(const std::string& text);
// Takes `attention`, `schedules` and `output` from a JSON text.
void annotate(Bundle& bundle, const std::string& json);
// Checks what the manifest's parts say of each other.
void check(Bundle& bundle);
// Replaces the manifest in one step.
void save_manifest(const Bundle& bundle);

}  // namespace opscope::bundle
