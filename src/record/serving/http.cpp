// When a request reaches llama-server, which llama.cpp's own functions cannot tell.
//
// One of the server's HTTP threads receives the request, tokenizes its text, waits for the answer and sends the reply.
// The hooks look at the first bytes of each message to see where a request begins and where its reply ends, and keep
// none of them. TLS goes through other functions, so such a server's waits stay unknown.
#include <cerrno>

#include "capture/serving_records.h"
#include "record/core/session.h"
#include "record/os/sockets.h"
#include "record/serving/serving.h"

namespace opscope::record::serving {
namespace {

struct OpenExchange {
  Socket socket = -1;
  Ticks arrived = 0;
  uint32_t tokens = 0;
  bool is_streaming = false;
};
constinit thread_local OpenExchange open_exchange;

void add_record(const capture::Exchange& exchange) {
  const int host_errno = errno;
  if (const BorrowedLane lane; lane.get()) lane.get()->events.add(exchange);
  errno = host_errno;
}

void end_exchange(capture::ExchangeState state = capture::ExchangeState::kReplied) {
  const OpenExchange ended = std::exchange(open_exchange, {});
  add_record({ended.arrived, Clock::now() - ended.arrived, ended.tokens, state});
}

std::string_view text_of(const void* bytes, SocketCount count) {
  return {static_cast<const char*>(bytes), static_cast<size_t>(std::max<SocketCount>(count, 0))};
}

SocketCount on_receive(Original<SocketCount(Socket, void*, SocketRoom, int)> original, Socket socket, void* bytes,
                       SocketRoom room, int flags) {
  const SocketCount count = original.call(socket, bytes, room, flags);
  if ((flags & kFlagsThatKeepData) == 0 && socket != open_exchange.socket &&
      text_of(bytes, count).starts_with("POST /")) {
    open_exchange = {socket, Clock::now()};
    add_record({open_exchange.arrived, 0, 0, capture::ExchangeState::kOpen});
  }
  return count;
}

SocketCount on_send(Original<SocketCount(Socket, const void*, SocketRoom, int)> original, Socket socket,
                    const void* bytes, SocketRoom size, int flags) {
  const SocketCount count = original.call(socket, bytes, size, flags);
  if (socket != open_exchange.socket || count <= 0) return count;
  const std::string_view text = text_of(bytes, count);
  if (open_exchange.is_streaming) {
    // A chunk of no bytes.
    if (text.starts_with("0\r\n")) end_exchange();
  } else if (text.starts_with("HTTP/") && !text.starts_with("HTTP/1.1 100")) {
    const std::string_view head = text.substr(0, text.find("\r\n\r\n"));
    open_exchange.is_streaming = head.find("Transfer-Encoding: chunked") != std::string_view::npos;
    if (!open_exchange.is_streaming) end_exchange();
  }
  return count;
}

// The client has gone before its reply was complete.
int on_shutdown(Original<int(Socket, int)> original, Socket socket, int how) {
  if (socket >= 0 && socket == open_exchange.socket) end_exchange(capture::ExchangeState::kCutOff);
  return original.call(socket, how);
}

// Short texts, such as stop words, are tokenized too, so the largest count is the prompt's.
int32_t on_tokenize(Call<int32_t>& call) {
  const int32_t count = call.proceed();
  if (count > 0) open_exchange.tokens = std::max(open_exchange.tokens, static_cast<uint32_t>(count));
  return count;
}

// The HTTP library is linked into whichever module needs it.
bool is_llama_cpps(const Module& module) {
  return module.imports("llama_get_model") || module.embedded("llama_get_model");
}

constexpr std::array kHooks = {
    Hook{"recv", kWrap<on_receive>, is_llama_cpps},
    Hook{"send", kWrap<on_send>, is_llama_cpps},
    Hook{"shutdown", kWrap<on_shutdown>, is_llama_cpps},
    Hook{"llama_tokenize", kForward<on_tokenize>},
};

}  // namespace

std::span<const Hook> http_hooks() { return kHooks; }

}  // namespace opscope::record::serving
