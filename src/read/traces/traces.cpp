#include "read/traces/traces.h"

#include "read/input/cursor.h"
#include "read/input/limits.h"

namespace opscope::read {

void finish_json(JsonStream& stream, Importer& importer) {
  if (stream.is_cut_short()) importer.mark_incomplete("the file is cut short, or its writer never closed it");
  if (find_json(stream.look_ahead(256).substr(0, 256)) == 0)
    importer.trace.run.add_note("second-document", "A second JSON document follows the first, and is not read.");
}

std::optional<model::Direction> direction_in(std::string_view copy_name) {
  constexpr std::array<std::array<std::string_view, 2>, 4> kSpellings = {
      {{"H2H", "HtoH"}, {"H2D", "HtoD"}, {"D2H", "DtoH"}, {"D2D", "DtoD"}}};
  for (size_t i = 0; i < kSpellings.size(); ++i) {
    if (contains(copy_name, kSpellings[i][0]) || contains(copy_name, kSpellings[i][1]))
      return static_cast<model::Direction>(i);
  }
  return std::nullopt;
}

model::Weight weight_in(const Json& object) {
  const auto factor = [&](std::string_view key) {
    const double value = object[key] ? parse_number(object[key].text).value_or(0) : 0;
    return value > 0 && value < 1e9 ? value : 1;
  };
  return {factor("calls_scale"), factor("time_scale")};
}

std::optional<int64_t> count_of(const Json& value) {
  const std::optional<int64_t> count = value.integer();
  return count >= 0 && count <= limit::kCount ? count : std::nullopt;
}

}  // namespace opscope::read
