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

# The parts that unit tests link too.
set(tested_sources core/block_pool.cpp core/stream.cpp device/stamp_ring.cpp ggml/sampler.cpp patch/assembler.cpp
    patch/decoder.cpp patch/entry_patch.cpp patch/safety.cpp)
add_library(opscope_record_buffers STATIC ${tested_sources})
target_link_libraries(opscope_record_buffers PUBLIC opscope_common ${CAPSTONE_STATIC_LIBRARY})
target_include_directories(opscope_record_buffers SYSTEM PRIVATE ${CAPSTONE_INCLUDE_DIR})
target_compile_options(opscope_record_buffers PRIVATE ${recorder_options})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${tested_sources} preload.cpp no_experiments.cpp linked/start.cpp
  portable/missing_functions.cpp)
file(GLOB borrowed CONFIGURE_DEPENDS ../drain/*.cpp ../privacy/*.cpp)
add_library(opscope_record OBJECT ${sources} ${borrowed} ../capture/chunk_builder.cpp ../capture/columns.cpp
  ../os/linux/elf_file.cpp)
target_link_libraries(opscope_record PUBLIC opscope_common)
target_compile_options(opscope_record PUBLIC ${recorder_options})
target_include_directories(opscope_record PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(opscope_record SYSTEM PRIVATE ${ZSTD_INCLUDE_DIR} ${CAPSTONE_INCLUDE_DIR})

add_library(opscope_recorder SHARED preload.cpp no_experiments.cpp)
set_target_properties(opscope_recorder PROPERTIES OUTPUT_NAME opscope LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Hooks run with cold caches and predictors, where every call between files counts.
include(CheckIPOSupported)
check_ipo_supported(RESULT has_lto)
set_target_properties(opscope_record opscope_recorder PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${has_lto})
# What any preloaded build of the recorder is linked with.
include(portable/Portable.cmake)
add_library(opscope_preloaded INTERFACE)
target_link_libraries(opscope_preloaded INTERFACE opscope_record_buffers ${recorder_archives} opscope_portable)
target_link_libraries(opscope_recorder PRIVATE opscope_record opscope_preloaded)
target_link_options(opscope_preloaded INTERFACE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--exclude-libs=ALL LINKER:--gc-sections
  LINKER:-z,now LINKER:-z,nodelete)
install(TARGETS opscope_recorder LIBRARY DESTINATION ${OPSCOPE_RECORDER_DIR})

set(layer_folder share/vulkan/implicit_layer.d)
configure_file(vulkan/opscope_layer.json ${PROJECT_BINARY_DIR}/${layer_folder}/opscope_layer.json COPYONLY)
install(FILES vulkan/opscope_layer.json DESTINATION ${OPSCOPE_RECORDER_DIR}/${layer_folder})

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT OPSCOPE_SANITIZE)
  include(linked/Library.cmake)
endif()
