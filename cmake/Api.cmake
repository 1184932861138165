# The C API is one header. Its CMake package and pkg-config file find it from where they lie, so the prefix may move.
add_library(opscope_api INTERFACE)
add_library(opscope::api ALIAS opscope_api)
set_target_properties(opscope_api PROPERTIES EXPORT_NAME api)
target_include_directories(opscope_api INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

install(DIRECTORY include/opscope DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(TARGETS opscope_api EXPORT opscope)
set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/opscope)
install(EXPORT opscope NAMESPACE opscope:: FILE opscope-config.cmake DESTINATION ${package_dir})
include(CMakePackageConfigHelpers)
write_basic_package_version_file(opscope-config-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/opscope-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_pc ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT opscope.pc @ONLY CONTENT [[
includedir=${pcfiledir}/@include_from_pc@

Name: opscope
Description: Tells the opscope profiler about a tensor runtime's work; there is nothing to link
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
]])
install(FILES ${PROJECT_BINARY_DIR}/opscope.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)

# Its JIT is written for POSIX.
if(NOT WIN32)
  add_subdirectory(examples/lazy_image)
endif()
