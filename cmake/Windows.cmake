# What a build for Windows adds. It is cross-compiled, with PortableToolchain.cmake.
target_compile_definitions(opscope_common INTERFACE NOMINMAX WIN32_LEAN_AND_MEAN PDC_DLL_BUILD
  YAML_CPP_STATIC_DEFINE)
target_link_libraries(opscope_common INTERFACE ntdll)
set(CMAKE_CXX_STANDARD_LIBRARIES "-lws2_32 -liphlpapi")

# The manifest makes UTF-8 the encoding of arguments, variables and paths. Windows' own stack of 1 MiB is an eighth of
# what the readers' limits on nesting were chosen for.
set(CMAKE_EXE_LINKER_FLAGS "${CMAKE_EXE_LINKER_FLAGS} ${PROJECT_SOURCE_DIR}/src/os/windows/opscope.manifest -Wl,--stack,8388608")

# Windows looks for a program's DLLs beside it.
file(GLOB dlls ${OPSCOPE_TOOLCHAIN}/target/dlls/*)
file(COPY ${dlls} DESTINATION ${PROJECT_BINARY_DIR})
install(FILES ${dlls} DESTINATION ${CMAKE_INSTALL_BINDIR})
install(DIRECTORY ${OPSCOPE_TOOLCHAIN}/target/licenses DESTINATION ${CMAKE_INSTALL_DOCDIR})
