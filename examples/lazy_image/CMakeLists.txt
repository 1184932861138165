# Builds on its own against an installed opscope, or as part of opscope's tests.
cmake_minimum_required(VERSION 3.21)
project(lazy_image LANGUAGES CXX)

if(NOT TARGET opscope::api)
  find_package(opscope REQUIRED)
endif()

add_executable(lazy_image main.cpp runtime.cpp jit.cpp)
target_compile_features(lazy_image PRIVATE cxx_std_17)
target_link_libraries(lazy_image PRIVATE opscope::api ${CMAKE_DL_LIBS})
