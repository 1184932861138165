find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_library(test_main STATIC unit/main.cpp)
target_link_libraries(test_main PUBLIC opscope_common GTest::gtest GTest::gmock rapidcheck)

add_executable(buffer_tests unit/buffers_test.cpp ../src/drain/block_reader.cpp)
target_link_libraries(buffer_tests PRIVATE test_main opscope_record_buffers)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.cpp)
list(FILTER unit_sources EXCLUDE REGEX "/buffers_test\\.cpp$")
if(WIN32)
  # That one's machine code is written for ELF. The folder has what only Windows can check.
  list(FILTER unit_sources EXCLUDE REGEX "/patch_test\\.cpp$")
  file(GLOB windows_sources CONFIGURE_DEPENDS unit/windows/*_test.cpp)
  list(APPEND unit_sources ${windows_sources} ../src/record/hook/slots.cpp ../src/record/os/windows/image.cpp)
  set_source_files_properties(${windows_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O2)
endif()
add_executable(unit_tests ${unit_sources} unit/trace_builder.cpp)
target_link_libraries(unit_tests PRIVATE test_main opscope_cli opscope_record_buffers)
target_compile_definitions(unit_tests PRIVATE OPSCOPE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
  OPSCOPE_SOURCES="${PROJECT_SOURCE_DIR}/src")
# Tests are many templates and little work.
target_compile_options(unit_tests PRIVATE -O0)
set_target_properties(unit_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

add_test(NAME unit_tests COMMAND unit_tests)
add_test(NAME buffer_tests COMMAND buffer_tests)
if(WIN32)
  return()
endif()

add_executable(lengthen ../bench/lengthen.cpp)
target_link_libraries(lengthen PRIVATE opscope_capture)

find_path(CUPTI_INCLUDE_DIR cupti.h PATHS /usr/local/cuda/include ENV CUDA_HOME PATH_SUFFIXES include)
if(CUPTI_INCLUDE_DIR)
  target_include_directories(unit_tests SYSTEM PRIVATE ${CUPTI_INCLUDE_DIR})
endif()
