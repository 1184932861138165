find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_library(test_main STATIC unit/main.cpp)
target_link_libraries(test_main PUBLIC opscope_common GTest::gtest GTest::gmock rapidcheck)

add_executable(buffer_tests unit/buffers_test.cpp ../src/drain/block_reader.cpp)
target_link_libraries(buffer_tests PRIVATE test_main opscope_record_buffers)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.cpp)
list(FILTER unit_sources EXCLUDE REGEX "/buffers_test\\.cpp$")
add_executable(unit_tests ${unit_sources} unit/trace_builder.cpp)
target_link_libraries(unit_tests PRIVATE test_main opscope_cli opscope_record_buffers)
target_compile_definitions(unit_tests PRIVATE OPSCOPE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
  OPSCOPE_SOURCES="${PROJECT_SOURCE_DIR}/src")
# Tests are many templates and little work.
target_compile_options(unit_tests PRIVATE -O0)
set_target_properties(unit_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

add_executable(lengthen ../bench/lengthen.cpp)
target_link_libraries(lengthen PRIVATE opscope_capture)

find_path(CUPTI_INCLUDE_DIR cupti.h PATHS /usr/local/cuda/include ENV CUDA_HOME PATH_SUFFIXES include)
if(CUPTI_INCLUDE_DIR)
  target_include_directories(unit_tests SYSTEM PRIVATE ${CUPTI_INCLUDE_DIR})
endif()

add_test(NAME unit_tests COMMAND unit_tests)
add_test(NAME buffer_tests COMMAND buffer_tests)
