#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>

#include "device/compute_device.h"
#include "device/cuda_kernels.h"
#include "device/peak.h"
#include "device/vendor_library.h"

namespace opscope::device {
namespace {

namespace roof = model::roof;

class DeviceBench {
 public:
  DeviceBench(const VendorLibrary& cuda, int device, std::string name)
      : cuda_(cuda), device_(device), name_(std::move(name)) {
    void* context = nullptr;
    cuda("cuDevicePrimaryCtxRetain", &context, device);
    cuda("cuCtxSetCurrent", context);
  }
  // This frees everything that was allocated.
  ~DeviceBench() { cuda_.attempt("cuDevicePrimaryCtxRelease_v2", device_); }
  DeviceBench(const DeviceBench&) = delete;
  DeviceBench& operator=(const DeviceBench&) = delete;

  std::vector<model::Roof> measure() {
    cuda_("cuMemAlloc_v2", &buffer_, kBufferBytes);
    cuda_("cuMemsetD8_v2", buffer_, static_cast<unsigned char>(0x2C), kBufferBytes);
    const auto cache_bytes = static_cast<size_t>(attribute(kCacheBytes));
    add(roof::kMemory, read_rate(kBufferBytes));
    add(roof::kCache, read_rate(cache_bytes / 3), cache_bytes);
    measure_link();
    std::map<std::string, double> rates;
    for (const ArithmeticKernel& kernel : arithmetic_kernels()) {
      constexpr unsigned kRounds = 1'000;
      if (kernel.least_chip > 10 * attribute(kMajor) + attribute(kMinor)) continue;
      const double operations = kernel.operations_per_warp * kInstructionsPerRound * kRounds * threads() / 32;
      rates[kernel.kind] = std::max(rates[kernel.kind], operations / time_kernel(kernel.ptx, 0, kRounds));
    }
    add_blas_rates(rates);
    for (const auto& [kind, rate] : rates) add(kind, rate);
    return roofs_;
  }

 private:
  static constexpr size_t kBufferBytes = size_t{768} << 20;
  static constexpr unsigned kBlockThreads = 256;
  static constexpr int kProcessors = 16;
  static constexpr int kCacheBytes = 38;
  static constexpr int kMajor = 75;
  static constexpr int kMinor = 76;

  int attribute(int which) const {
    int value = 0;
    cuda_("cuDeviceGetAttribute", &value, which, device_);
    return value;
  }
  unsigned threads() const { return 4 * static_cast<unsigned>(attribute(kProcessors)) * kBlockThreads; }
  void add(std::string_view kind, double per_second, size_t size_bytes = 0) {
    roofs_.push_back({name_, std::string(kind), per_second, 0, static_cast<int64_t>(size_bytes)});
  }

  double best_seconds(const std::function<void()>& work) const {
    return device::best_seconds([&] {
      work();
      cuda_("cuCtxSynchronize");
    });
  }

  double time_kernel(const std::string& ptx, unsigned size, unsigned rounds) {
    void* module = nullptr;
    void* function = nullptr;
    cuda_("cuModuleLoadData", &module, ptx.c_str());
    cuda_("cuModuleGetFunction", &function, module, "run");
    std::array<void*, 3> arguments = {&buffer_, &size, &rounds};
    const unsigned blocks = threads() / kBlockThreads;
    return best_seconds([&] {
      cuda_("cuLaunchKernel", function, blocks, 1U, 1U, kBlockThreads, 1U, 1U, 0U, nullptr, arguments.data(), nullptr);
    });
  }

  double read_rate(size_t bytes) {
    const size_t granule = size_t{8} * threads();
    const size_t words = std::max<size_t>(bytes / 16 / granule, 1) * granule;
    const size_t rounds = 8 * kBufferBytes / (16 * words);
    return static_cast<double>(16 * words * rounds) /
           time_kernel(read_kernel(), static_cast<unsigned>(words), static_cast<unsigned>(rounds));
  }

  void measure_link() {
    constexpr size_t kBytes = size_t{64} << 20;
    void* pinned = nullptr;
    cuda_("cuMemAllocHost_v2", &pinned, kBytes);
    add(roof::kDeviceToHost, kBytes / best_seconds([&] { cuda_("cuMemcpyDtoH_v2", pinned, buffer_, kBytes); }));
    add(roof::kHostToDevice, kBytes / best_seconds([&] { cuda_("cuMemcpyHtoD_v2", buffer_, pinned, kBytes); }));
  }

  // The newest chips reach their tensor cores' full rate only through instructions of their own, which cuBLAS has.
  void add_blas_rates(std::map<std::string, double>& rates) const {
    struct Product {
      const char* kind;
      int input_type, output_type, compute_type;  // cudaDataType and cublasComputeType_t
      uint32_t one;
    };
    constexpr std::array kProducts = {Product{"f16", 2, 2, 64, 0x3C00}, Product{"tf32", 0, 0, 77, 0x3F800000},
                                      Product{"int8", 3, 10, 72, 1}};
    constexpr int kSide = 8192;
    const VendorLibrary blas(
        "cuBLAS", {"libcublas.so.13", "libcublas.so.12", "libcublas.so.11", "/usr/local/cuda/lib64/libcublas.so",
                   "cublas64_13.dll", "cublas64_12.dll", "cublas64_11.dll"});
    void* handle = nullptr;
    if (blas.attempt("cublasCreate_v2", &handle) != 0) return;
    for (const Product& product : kProducts) {
      const uint32_t zero = 0;
      int error = 0;
      const double seconds = best_seconds([&] {
        error |= blas.attempt("cublasGemmEx", handle, 1, 0, kSide, kSide, kSide, &product.one, buffer_,
                              product.input_type, kSide, buffer_ + kBufferBytes / 3, product.input_type, kSide, &zero,
                              buffer_ + 2 * kBufferBytes / 3, product.output_type, kSide, product.compute_type, -1);
      });
      if (error == 0) rates[product.kind] = std::max(rates[product.kind], 2.0 * kSide * kSide * kSide / seconds);
    }
    blas.attempt("cublasDestroy_v2", handle);
  }

  const VendorLibrary& cuda_;
  int device_;
  std::string name_;
  uint64_t buffer_ = 0;
  std::vector<model::Roof> roofs_;
};

}  // namespace

std::vector<model::Roof> measure_cuda(const Wanted& wanted) {
  const VendorLibrary cuda("CUDA", {"libcuda.so.1", "nvcuda.dll"});
  int devices = 0;
  if (cuda.attempt("cuInit", 0U) != 0 || cuda.attempt("cuDeviceGetCount", &devices) != 0) return {};
  std::vector<model::Roof> roofs;
  for (int device = 0; device < devices; ++device) {
    std::array<char, 256> name{};
    cuda("cuDeviceGetName", name.data(), static_cast<int>(name.size()), device);
    if (wanted({name.data()}))
      std::ranges::copy(DeviceBench(cuda, device, name.data()).measure(), std::back_inserter(roofs));
  }
  return roofs;
}

}  // namespace opscope::device
