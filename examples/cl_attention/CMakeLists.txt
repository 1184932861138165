# Builds on its own, and needs nothing of opscope.
cmake_minimum_required(VERSION 3.21)
project(cl_attention LANGUAGES C)

find_package(OpenCL REQUIRED)
add_executable(cl_attention cl_attention.c)
target_link_libraries(cl_attention PRIVATE OpenCL::OpenCL m)
