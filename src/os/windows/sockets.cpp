#include "os/sockets.h"

#include <winsock2.h>
#include <ws2tcpip.h>

#include <iphlpapi.h>
#include <tlhelp32.h>

#include <cstring>
#include <set>
#include <span>
#include <system_error>

#include "base/error.h"
#include "os/windows/handle.h"

namespace opscope::os {
namespace {

std::set<DWORD> family_of(DWORD leader) {
  std::set<DWORD> family = {leader};
  const Handle processes = own(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0));
  for (size_t known = 0; known < family.size();) {
    known = family.size();
    PROCESSENTRY32W process{};
    process.dwSize = sizeof process;
    for (BOOL found = Process32FirstW(processes.get(), &process); found;
         found = Process32NextW(processes.get(), &process)) {
      if (family.contains(process.th32ParentProcessID)) family.insert(process.th32ProcessID);
    }
  }
  return family;
}

template <class Table>
void for_each_listener(ULONG address_family, const auto& visit) {
  std::vector<char> bytes;
  DWORD size = sizeof(Table);
  DWORD error = ERROR_INSUFFICIENT_BUFFER;
  while (error == ERROR_INSUFFICIENT_BUFFER) {
    bytes.resize(size);
    error = GetExtendedTcpTable(bytes.data(), &size, FALSE, address_family, TCP_TABLE_OWNER_PID_ALL, 0);
  }
  const auto* table = reinterpret_cast<const Table*>(bytes.data());
  for (const auto& row : std::span(&table->table[0], error == NO_ERROR ? table->dwNumEntries : 0)) {
    if (row.dwState == MIB_TCP_STATE_LISTEN) visit(row, ntohs(static_cast<u_short>(row.dwLocalPort)));
  }
}

}  // namespace

std::vector<LoopbackAddress> listeners_of_session(int64_t leader, int given_port) {
  const std::set<DWORD> family = family_of(static_cast<DWORD>(leader));
  const auto is_its = [&](DWORD owner, int port) { return owner == 0 ? port == given_port : family.contains(owner); };
  std::vector<LoopbackAddress> found;
  for_each_listener<MIB_TCPTABLE_OWNER_PID>(AF_INET, [&](const auto& row, int port) {
    if (is_its(row.dwOwningPid, port) && (row.dwLocalAddr == INADDR_ANY || row.dwLocalAddr == htonl(INADDR_LOOPBACK)))
      found.push_back({"127.0.0.1", port});
  });
  for_each_listener<MIB_TCP6TABLE_OWNER_PID>(AF_INET6, [&](const auto& row, int port) {
    IN6_ADDR address{};
    std::memcpy(&address, row.ucLocalAddr, sizeof address);
    if (is_its(row.dwOwningPid, port) && (IN6_IS_ADDR_UNSPECIFIED(&address) || IN6_IS_ADDR_LOOPBACK(&address)))
      found.push_back({"::1", port});
  });
  return found;
}

int free_loopback_port() {
  WSADATA winsock{};
  WSAStartup(MAKEWORD(2, 2), &winsock);
  const SOCKET probe = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  int size = sizeof address;
  auto* general = reinterpret_cast<sockaddr*>(&address);
  const bool is_bound = bind(probe, general, size) == 0 && getsockname(probe, general, &size) == 0;
  const int error = WSAGetLastError();
  closesocket(probe);
  if (!is_bound)
    throw base::system_failure("cannot find a free port for the server: " + std::system_category().message(error));
  return ntohs(address.sin_port);
}

}  // namespace opscope::os
