#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "os/sockets.h"

namespace opscope::os {

int free_loopback_port() {
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof address;
  auto* general = reinterpret_cast<sockaddr*>(&address);
  const bool is_bound = probe >= 0 && bind(probe, general, size) == 0 && getsockname(probe, general, &size) == 0;
  const int error = errno;
  if (probe >= 0) close(probe);
  if (!is_bound)
    throw base::system_failure(std::string("cannot find a free port for the server: ") + std::strerror(error));
  return ntohs(address.sin_port);
}

}  // namespace opscope::os
