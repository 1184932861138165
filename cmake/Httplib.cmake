# Debian splits cpp-httplib into a header and a library, whose options the header must be told. Elsewhere it is one header.
add_library(opscope_httplib INTERFACE)
find_library(HTTPLIB_LIBRARY cpp-httplib)
if(HTTPLIB_LIBRARY)
  find_package(PkgConfig REQUIRED)
  # Newer headers call OpenSSL themselves, which their pkg-config file does not say.
  pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib libcrypto)
  target_link_libraries(opscope_httplib INTERFACE PkgConfig::HTTPLIB)
endif()
