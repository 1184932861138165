# libopscope-linked.a, for programs that are stripped or fully static. It is one object of machine code with one global
# symbol, so that its zstd and Capstone cannot meet the program's own.
set(list_source ${CMAKE_CURRENT_BINARY_DIR}/linked_functions.cpp)
file(GLOB naming_sources ggml/* device/* cuda/* vulkan/*.cpp)
add_custom_command(OUTPUT ${list_source}
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=${list_source} -P ${CMAKE_CURRENT_LIST_DIR}/list_functions.cmake
  DEPENDS ${naming_sources} ${CMAKE_CURRENT_LIST_DIR}/list_functions.cmake)
add_library(opscope_record_start OBJECT linked/start.cpp no_experiments.cpp ${list_source})
target_link_libraries(opscope_record_start PRIVATE opscope_common)
target_compile_options(opscope_record_start PRIVATE ${recorder_options} -Wno-overlength-strings)

set(archive ${PROJECT_BINARY_DIR}/libopscope-linked.a)
set(parts $<TARGET_OBJECTS:opscope_record_start> $<TARGET_OBJECTS:opscope_record> $<TARGET_FILE:opscope_record_buffers>)
# A wheel's compiler may be newer than the C++ library of the program that links this, so it brings its own.
set(own_runtime $<$<BOOL:${OPSCOPE_PORTABLE_FOR}>:-l:libstdc++.a>)
add_custom_command(OUTPUT ${archive}
  COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -O2 -fno-gnu-unique -flto=auto -flinker-output=nolto-rel -Wl,--force-group-allocation
          ${parts} ${recorder_archives} ${own_runtime} -o recorder.o
  COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=opscope_linked_functions recorder.o
  COMMAND ${CMAKE_AR} rcs ${archive} recorder.o
  DEPENDS ${parts} opscope_record opscope_record_start
  COMMAND_EXPAND_LISTS)
add_custom_target(opscope_linked ALL DEPENDS ${archive})
install(FILES ${archive} DESTINATION ${OPSCOPE_RECORDER_DIR})

add_library(opscope_linked_recorder INTERFACE)
set_target_properties(opscope_linked_recorder PROPERTIES EXPORT_NAME recorder)
target_link_libraries(opscope_linked_recorder INTERFACE $<BUILD_INTERFACE:${archive}>
  $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${OPSCOPE_RECORDER_DIR}/libopscope-linked.a> stdc++ m pthread ${CMAKE_DL_LIBS})
target_link_options(opscope_linked_recorder INTERFACE LINKER:-u,opscope_linked_functions)
install(TARGETS opscope_linked_recorder EXPORT opscope)
