#include "write/page/page.h"
#include "base/base64.h"

#include <zlib.h>

#include <new>
#include <unordered_map>
#include <utility>

namespace opscope::write {

// The files in viewer/, put together by cmake/EmbedViewer.cmake.
std::string_view page_template();

namespace {

constexpr std::string_view kDataMarker = "<!--data-->";

void put_signed(std::string& bytes, int64_t value) {
  auto rest = static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
  for (; rest >= 0x80; rest >>= 7) bytes += static_cast<char>(rest | 0x80);
  bytes += static_cast<char>(rest);
}

std::string deflated(const std::string& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, 0);
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(bytes.data()),
               bytes.size()) != Z_OK) {
    throw std::bad_alloc();
  }
  packed.resize(size);
  return packed;
}

// No text of the user's stands in the HTML as it is, so none can be taken for markup.
std::string data_element(const std::string& id, const std::string& bytes) {
  return R"(<script type="application/octet-stream" id=")" + id + "\">" + base::to_base64(deflated(bytes)) +
         "</script>\n";
}

}  // namespace

// For each row of the timeline: its subjects, gaps and durations as zigzag varints, then a byte a span for each thread.
// Subjects are stored as steps, and durations as changes since the subject's last span, which makes most of them small.
std::string encode_rows(const std::vector<analyze::TimelineRow>& rows) {
  std::string bytes;
  std::unordered_map<uint32_t, int64_t> last_duration_ns;
  for (const analyze::TimelineRow& row : rows) {
    int64_t previous = 0;
    for (const analyze::RowSpan& span : row.spans)
      put_signed(bytes, span.subject - std::exchange(previous, span.subject));
    int64_t end_ns = 0;
    for (const analyze::RowSpan& span : row.spans)
      put_signed(bytes, span.start_ns - std::exchange(end_ns, span.start_ns + span.duration_ns));
    for (const analyze::RowSpan& span : row.spans)
      put_signed(bytes, span.duration_ns - std::exchange(last_duration_ns[span.subject], span.duration_ns));
    for (const std::vector<uint8_t>& work : row.thread_work) bytes.append(work.begin(), work.end());
  }
  return bytes;
}

std::string to_html(const Page& page, const privacy::Identity& identity) {
  std::string data = data_element("page-data", page_json(page, identity));
  for (size_t i = 0; i < page.runs.size(); ++i)
    data += data_element("lanes-" + std::to_string(i), encode_rows(page.runs[i].rows));
  std::string html(page_template());
  return html.replace(html.rfind(kDataMarker), kDataMarker.size(), data);
}

}  // namespace opscope::write
