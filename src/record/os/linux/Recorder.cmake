# libopscope.so, which the loader preloads, and the archive to link in.
file(GLOB borrowed CONFIGURE_DEPENDS ../drain/*.cpp ../drain/linux/*.cpp ../privacy/*.cpp)
add_library(opscope_record OBJECT ${sources} ${borrowed} ../capture/chunk_builder.cpp ../capture/columns.cpp
  ../os/linux/elf_file.cpp)
target_link_libraries(opscope_record PUBLIC opscope_common)
target_compile_options(opscope_record PUBLIC ${recorder_options})
target_include_directories(opscope_record PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(opscope_record SYSTEM PRIVATE ${ZSTD_INCLUDE_DIR} ${CAPSTONE_INCLUDE_DIR})

add_library(opscope_recorder SHARED os/linux/preload.cpp no_experiments.cpp)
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
configure_file(os/linux/opscope_layer.json ${PROJECT_BINARY_DIR}/${layer_folder}/opscope_layer.json COPYONLY)
install(FILES os/linux/opscope_layer.json DESTINATION ${OPSCOPE_RECORDER_DIR}/${layer_folder})

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT OPSCOPE_SANITIZE)
  include(linked/Library.cmake)
endif()
