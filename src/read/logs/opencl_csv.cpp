// ggml-opencl's cl_profiling.csv: a row for each launch, with its tensor and kernel but no op.
#include <algorithm>

#include "read/logs/log_reader.h"
#include "read/op_names.h"

namespace opscope::read {
namespace {

bool is_all_digits(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_digit); }

// Nothing is quoted, so a decimal comma splits a time in two, and a comma in a tensor's name splits that.
void rejoin(std::vector<std::string>& fields, const CsvHeader& header) {
  constexpr size_t kDecimals = 6;
  std::vector<std::string> joined;
  for (std::string& field : fields) {
    const bool is_fraction =
        !joined.empty() && is_all_digits(joined.back()) && field.size() == kDecimals && is_all_digits(field);
    if (is_fraction) joined.back() += "." + field;
    if (!is_fraction) joined.push_back(std::move(field));
  }
  fields = std::move(joined);
  while (fields.size() > header.names.size() && fields.back().empty()) fields.pop_back();
  if (fields.size() <= header.names.size()) return;
  const auto name = fields.begin() + static_cast<ptrdiff_t>(header.index_of("op_name"));
  const auto end = name + std::ssize(fields) - std::ssize(header.names) + 1;
  for (auto part = name + 1; part != end; ++part) *name += header.separator + *part;
  fields.erase(name + 1, end);
}

std::array<uint32_t, 3> work_size(std::string_view text) {
  std::array<uint32_t, 3> size{};
  if (const auto shape = parse_shape(text, "x")) std::copy_n(shape->begin(), size.size(), size.begin());
  return size;
}

class OpenClCsvReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    if (auto header = CsvHeader::with(line, {"kernel_name", "op_name"})) {
      while (header->names.back().empty()) header->names.pop_back();
      const size_t duration_column =
          std::min(header->index_of("exec_duration_(ms)"), header->index_of("duration_(ms)"));
      if (duration_column == header->names.size()) return importer_.reject(line);
      duration_column_ = duration_column;
      header_ = std::move(header);
      importer_.add_format("opencl-csv");
      importer_.trace.run.add_note("opencl-ops",
                                   "The file names kernels and not ops, so ops are told from their kernels, and a call "
                                   "is one launch. `--by kernel` shows it as written.");
    } else if (header_ && !line.empty()) {
      take_row(*header_, line);
    }
  }

  void finish() override {
    if (header_ && !importer_.has_data()) importer_.mark_incomplete("the file has a header and no rows");
  }

 private:
  void take_row(const CsvHeader& header, std::string_view line) {
    std::vector<std::string> fields = split_fields(line, header.separator);
    if (std::ranges::all_of(fields, &std::string::empty)) return;
    if (fields.size() < 3 && !importer_.in_last_line) return;
    rejoin(fields, header);
    if (fields.size() != header.names.size()) return importer_.reject(line);
    const auto field = [&](std::string_view name) {
      return header.index_of(name) < fields.size() ? std::string_view(fields[header.index_of(name)]) : "";
    };
    const std::optional<int64_t> duration_ns = to_ns(parse_number(fields[duration_column_]), kNsPerMs);
    const bool is_cut =
        importer_.in_last_line && header.names.back() == "output_size" && !Cursor(fields.back()).skip("#x#x#x#");
    if (!duration_ns || is_cut || field("kernel_name").empty()) return importer_.reject(line);

    std::string key;
    for (const char* name : {"op_name", "kernel_name", "global_size", "local_size", "output_size"})
      (key += field(name)) += '\n';
    const auto [entry, is_new] = groups_.try_emplace(std::move(key));
    if (is_new) {
      OpFacts facts{ops_of_opencl_kernel(field("kernel_name")), "OpenCL"};
      facts.result = {parse_shape(field("output_size"), "x"), "", std::string(field("op_name"))};
      facts.kernels = {importer_.kernel_of({importer_.trace.strings.intern(field("kernel_name")),
                                            work_size(field("global_size")), work_size(field("local_size"))})};
      entry->second = importer_.group_of(facts);
    }
    importer_.add_single_run(entry->second, *duration_ns);
  }

  std::optional<CsvHeader> header_;
  size_t duration_column_ = 0;
  std::unordered_map<std::string, uint32_t> groups_;
};

}  // namespace

std::unique_ptr<LogReader> opencl_csv_reader(Importer& importer) { return std::make_unique<OpenClCsvReader>(importer); }

}  // namespace opscope::read
