# Parsing the standard library is half of most files' compile time.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(opscope_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(opscope_headers PRIVATE opscope_common fmt::fmt)
target_precompile_headers(opscope_headers PRIVATE <algorithm> <array> <chrono> <cmath> <deque> <filesystem> <functional>
  <map> <memory> <numeric> <optional> <set> <span> <string> <unordered_map> <variant> <vector> <fmt/format.h>)

if(APPLE)
  set(other_system linux)
else()
  set(other_system macos)
endif()

# One library for each layer, made of every source in its folder. Its links say which layers it may use.
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$|/${other_system}/[^/]*$")
  add_library(opscope_${name} STATIC ${sources})
  target_link_libraries(opscope_${name} PUBLIC opscope_common fmt::fmt ${ARGN})
  target_precompile_headers(opscope_${name} REUSE_FROM opscope_headers)
  # With CMAKE_UNITY_BUILD, each folder is compiled as one file, which instantiates its templates once.
  set_target_properties(opscope_${name} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

file(GLOB layers CONFIGURE_DEPENDS */CMakeLists.txt)
if(OPSCOPE_COMMAND_ONLY)
  list(FILTER layers EXCLUDE REGEX "/(record|experiment)/CMakeLists.txt$")
endif()
if(APPLE)
  list(FILTER layers EXCLUDE REGEX "/drain/CMakeLists.txt$")
endif()
# The probe is linked like the recorder, and so comes after it.
list(FILTER layers EXCLUDE REGEX "/probe/CMakeLists.txt$")
foreach(layer IN LISTS layers)
  cmake_path(GET layer PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

add_executable(opscope cli/main.cpp)
target_link_libraries(opscope PRIVATE opscope_cli)
if(NOT OPSCOPE_COMMAND_ONLY)
  add_subdirectory(probe)
  add_dependencies(opscope opscope_recorder opscope_experiments)
endif()
