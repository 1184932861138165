#include "experiment/dump.h"

#include <unistd.h>

#include <algorithm>

#include "bundle/errors.h"
#include "bundle/files.h"
#include "capture/experiment_records.h"
#include "experiment/settings.h"
#include "os/files.h"
#include "record/core/notes.h"
#include "tensor/tensor_file.h"

namespace opscope::experiment {
namespace {

constexpr uint32_t kMaxDumpedFiles = 9999;
constexpr uint64_t kMaxDumpedBytes = uint64_t{4} << 30;

// `0007-g2-ffn_out-3`: they sort in the order of computing.
std::string file_stem(uint32_t number, uint32_t graph, std::string name) {
  std::ranges::replace_if(
      name, [](unsigned char c) { return !std::isalnum(c) && c != '-' && c != '.'; }, '_');
  return bundle::concat(std::to_string(10000 + number).substr(1), "-g", graph, "-", name);
}

}  // namespace

Dump::Dump(const std::string& selector)
    : patterns_(split_at_commas(selector)),
      folder_(variable(capture::kDumpFolderVariable).value_or(".")),
      format_(variable(capture::kDumpFormatVariable).value_or("tensor")) {}

bool Dump::selects(const Node& node) const {
  const Tensors& tensors = node.tensors;
  std::vector<std::string> names = {tensors.name_of(node.tensor), std::string(tensors.op_of(node.tensor))};
  if (const Tensor* weight = tensors.weight_of(node.tensor)) names.push_back(tensors.weight_name(*weight));
  return std::ranges::any_of(patterns_, [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const auto& name) { return os::matches_glob(name, pattern); });
  });
}

void Dump::after(const Node& node) try {
  if (has_stopped_ || !selects(node)) return;
  std::array<int64_t, 4> shape{};
  const std::vector<float> values = node.tensors.result_of(node.tensor, shape);
  if (values.empty()) return;
  if (++files_ > kMaxDumpedFiles || (bytes_ += 4 * values.size()) > kMaxDumpedBytes)
    bundle::fail("the limit is ", kMaxDumpedFiles, " files and ", kMaxDumpedBytes >> 30, " GiB; select fewer tensors");
  tensor::Tensor dumped{
      node.tensors.name_of(node.tensor), {shape.rbegin(), shape.rend()}, {values.begin(), values.end()}};
  while (dumped.shape.size() > 1 && dumped.shape[0] == 1) dumped.shape.erase(dumped.shape.begin());
  os::create_private_folder(folder_);
  std::string stem = folder_ / file_stem(files_, node.graph, dumped.name);
  if (std::filesystem::exists(stem + "." + format_)) stem += bundle::concat("-process", getpid());
  const std::string path = stem + "." + format_;
  const std::string bytes = format_ == "npy" ? tensor::to_npy(dumped) : tensor::to_ggml_tensor(dumped);
  os::create_private_file(path, bytes);
  node.log(capture::SavedFile{path, bytes.size()});
} catch (const std::runtime_error& error) {
  has_stopped_ = true;
  record::note("dump-stopped", bundle::concat("--dump stopped early: ", error.what(), "."));
}

}  // namespace opscope::experiment
