# Debian splits cpp-httplib into a header and a library, whose options the header must be told. Elsewhere it is one header.
add_library(opscope_httplib INTERFACE)
find_library(HTTPLIB_LIBRARY cpp-httplib)
if(HTTPLIB_LIBRARY)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)
  target_link_libraries(opscope_httplib INTERFACE PkgConfig::HTTPLIB)
endif()
