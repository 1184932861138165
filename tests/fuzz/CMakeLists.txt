# A project of its own, for clang: it builds only the layers that read.
cmake_minimum_required(VERSION 3.21)
project(opscope_fuzz LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(fmt REQUIRED)
set(src ${PROJECT_SOURCE_DIR}/../../src)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${src}/read/*.cpp ${src}/model/*.cpp ${src}/capture/*.cpp ${src}/privacy/*.cpp
  ${src}/base/*.cpp ${src}/os/*.cpp)
list(FILTER sources EXCLUDE REGEX "/os/macos/")
list(APPEND sources ${src}/bundle/bundle.cpp ${src}/bundle/files.cpp ${src}/bundle/manifest_reader.cpp ${src}/bundle/values.cpp
  ${src}/flags/services.cpp ${src}/flags/shell_syntax.cpp ${src}/flags/words.cpp ${src}/tensor/tensor_file.cpp)
add_executable(fuzz fuzz.cpp ${sources})
target_include_directories(fuzz PRIVATE ${src})
target_precompile_headers(fuzz PRIVATE <algorithm> <functional> <map> <memory> <optional> <set> <span> <unordered_map> <fmt/format.h>)
target_compile_options(fuzz PRIVATE -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer,address,undefined)
target_link_libraries(fuzz PRIVATE fmt::fmt simdjson z zstd icuuc icui18n yaml-cpp)
