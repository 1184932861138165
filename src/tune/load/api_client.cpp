#include "tune/load/api_client.h"

#include <fmt/format.h>
#include <httplib.h>
#include <nlohmann/json.hpp>

#include "launch/supervised.h"
#include "tune/load/answer_stream.h"

namespace opscope::tune {
namespace {

constexpr int kOk = 200;
constexpr int kNotFound = 404;
// A server that is not ready may accept a connection and say nothing.
constexpr int64_t kQueryPatienceNs = 2'000'000'000;

struct Reply {
  int status = 0;  // 0 if there was none
  std::string body;
  std::string failure;
};

// A reply with status 200 goes to `take`, if that is given.
Reply exchange_with(const ApiClient& api, httplib::Request request, int64_t patience_ns,
                    const std::function<bool(std::string_view)>& take = {}) {
  constexpr size_t kMostBodyBytes = size_t{16} << 20;
  httplib::Client client(api.address.host, api.address.port);
  client.set_connection_timeout(std::chrono::nanoseconds(patience_ns));
  client.set_read_timeout(std::chrono::nanoseconds(patience_ns));
  client.set_write_timeout(std::chrono::nanoseconds(patience_ns));
  client.set_tcp_nodelay(true);
  request.path = api.prefix + request.path;
  if (!api.key.empty()) request.set_header("Authorization", "Bearer " + api.key);
  Reply reply;
  request.response_handler = [&](const httplib::Response& response) { return (reply.status = response.status) != 0; };
  request.content_receiver = [&](const char* bytes, size_t size, uint64_t /*offset*/, uint64_t /*total*/) {
    return take && reply.status == kOk ? take({bytes, size}) : reply.body.append(bytes, size).size() < kMostBodyBytes;
  };
  const httplib::Result result = client.send(request);
  if (reply.status != 0 && reply.status != kOk) {
    const std::string message = message_of_error(reply.body);
    reply.failure = fmt::format("got status {}{}{}", reply.status, message.empty() ? "" : ": ", message);
  } else if (!result) {
    reply.failure = result.error() == httplib::Error::Connection ? "could not connect"
                    : reply.status == 0                          ? "got no reply"
                                                                 : "was cut off before its end";
  }
  return reply;
}

Reply query(const ApiClient& api, const std::string& path) {
  httplib::Request request;
  request.method = "GET";
  request.path = path;
  return exchange_with(api, request, kQueryPatienceNs);
}

}  // namespace

std::string ApiClient::why_unhealthy() const {
  std::string path = "/health";
  Reply reply = query(*this, path);
  if (reply.status == kNotFound) reply = query(*this, path = "/v1/models");
  return reply.failure.empty() ? "" : path + " " + reply.failure;
}

std::vector<std::string> ApiClient::models() const {
  auto listing = nlohmann::json::parse(query(*this, "/v1/models").body, nullptr, false);
  std::vector<std::string> names;
  if (!listing.is_object() || !listing["data"].is_array()) return names;
  for (nlohmann::json& model : listing["data"]) {
    if (model.is_object() && model["id"].is_string()) names.push_back(model["id"]);
  }
  return names;
}

std::optional<ApiClient::Slots> ApiClient::slots() const {
  const auto properties = nlohmann::json::parse(query(*this, "/props").body, nullptr, false);
  const auto count_at = [&](const char* path) {
    const nlohmann::json::json_pointer pointer(path);
    return properties.is_object() && properties.contains(pointer) && properties[pointer].is_number_unsigned() &&
                   properties[pointer] <= INT32_MAX
               ? properties[pointer].get<int64_t>()
               : 0;
  };
  const Slots found{count_at("/total_slots"), count_at("/default_generation_settings/n_ctx")};
  return found.count > 0 && found.tokens > 0 ? std::optional(found) : std::nullopt;
}

Answer ApiClient::ask(const Question& question, int64_t due_ns) const {
  httplib::Request request;
  request.method = "POST";
  request.path = question.is_chat ? "/v1/chat/completions" : "/v1/completions";
  request.body = question.body;
  request.set_header("Content-Type", "application/json");
  AnswerStream stream(due_ns);
  bool is_sound = true;
  const Reply reply = exchange_with(*this, std::move(request), patience_ns, [&](std::string_view bytes) {
    return is_sound = stream.take(bytes, launch::now_ns());
  });
  Answer answer = stream.finish();
  if (is_sound && !reply.failure.empty()) answer.failure = reply.failure;
  return answer;
}

}  // namespace opscope::tune
