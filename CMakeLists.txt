cmake_minimum_required(VERSION 3.21)
project(opscope VERSION 0.1.0 DESCRIPTION "Profiler for tensor runtimes" LANGUAGES CXX)

option(OPSCOPE_TESTS "Build the tests and benchmarks" OFF)
option(OPSCOPE_WERROR "Treat warnings as errors" OFF)
option(OPSCOPE_RECORDER_ONLY "Build only the recorder, as for another machine" OFF)
set(OPSCOPE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(GNUInstallDirs)
# Out of the linker's way: the shared recorder is preloaded, never linked.
set(OPSCOPE_RECORDER_DIR lib/opscope)

find_package(Threads REQUIRED)
find_path(ZSTD_INCLUDE_DIR zstd.h REQUIRED)
find_library(ZSTD_STATIC_LIBRARY libzstd.a REQUIRED)

add_library(opscope_common INTERFACE)
target_include_directories(opscope_common INTERFACE src)
target_compile_definitions(opscope_common INTERFACE OPSCOPE_VERSION="${PROJECT_VERSION}")
target_compile_options(opscope_common INTERFACE -Wall -Wextra -Wpedantic $<$<BOOL:${OPSCOPE_WERROR}>:-Werror>
  -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 warns about its own std::string (GCC bug 105329), also when that is in a variant.
  target_compile_options(opscope_common INTERFACE -Wno-restrict -Wno-maybe-uninitialized -Wno-stringop-overflow)
endif()
if(OPSCOPE_SANITIZE)
  target_compile_options(opscope_common INTERFACE -fsanitize=${OPSCOPE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(opscope_common INTERFACE -fsanitize=${OPSCOPE_SANITIZE})
endif()

if(OPSCOPE_RECORDER_ONLY)
  add_subdirectory(src/record)
  return()
endif()

find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
add_subdirectory(src)
include(cmake/Api.cmake)
include(cmake/Packaging.cmake)

if(OPSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
