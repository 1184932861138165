# The recorder runs inside other people's programs. It exports a few symbols and needs only the C library. It is built
# without exceptions, so that the host's exceptions pass through its frames without calling its private C++ runtime.
set(CMAKE_UNITY_BUILD OFF)
set(recorder_options -fno-exceptions -fvisibility=hidden -fvisibility-inlines-hidden -ftls-model=initial-exec
    -ffunction-sections -fdata-sections $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
# UBSan checks objects by their type information, and the experiments share templates with layers that have it.
if(NOT OPSCOPE_SANITIZE)
  list(APPEND recorder_options -fno-rtti)
endif()
find_library(ZSTD_STATIC_LIBRARY libzstd.a REQUIRED)
find_library(CAPSTONE_STATIC_LIBRARY libcapstone.a REQUIRED)
find_path(CAPSTONE_INCLUDE_DIR capstone/capstone.h REQUIRED)
set(recorder_archives ${ZSTD_STATIC_LIBRARY} ${CAPSTONE_STATIC_LIBRARY})

if(WIN32)
  set(system windows)
else()
  set(system linux)
endif()

# The parts that unit tests link too.
set(tested_sources core/block_pool.cpp core/stream.cpp device/stamp_ring.cpp ggml/sampler.cpp patch/assembler.cpp
    patch/decoder.cpp patch/entry_patch.cpp patch/safety.cpp os/${system}/code_pages.cpp)
add_library(opscope_record_buffers STATIC ${tested_sources})
target_link_libraries(opscope_record_buffers PUBLIC opscope_common ${CAPSTONE_STATIC_LIBRARY})
target_include_directories(opscope_record_buffers SYSTEM PRIVATE ${CAPSTONE_INCLUDE_DIR})
target_compile_options(opscope_record_buffers PRIVATE ${recorder_options})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER sources EXCLUDE REGEX "^os/(${OPSCOPE_OTHER_SYSTEMS})/")
list(REMOVE_ITEM sources ${tested_sources} os/linux/preload.cpp no_experiments.cpp linked/start.cpp
  portable/missing_functions.cpp)
include(os/${system}/Recorder.cmake)
