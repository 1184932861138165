# A toolchain file for a build that takes nothing from this machine. scripts/toolchain.py gets its compiler and
# libraries, for which Python needs pip and py-rattler. OPSCOPE_PORTABLE_FOR is x86_64, aarch64 or macos, and by default
# this machine's processor.
cmake_host_system_information(RESULT own_machine QUERY OS_PLATFORM)
# CMake reads this file again for each trial compilation, and only the environment reaches all of those.
set(choices OPSCOPE_PORTABLE_FOR OPSCOPE_TOOLCHAIN Python_EXECUTABLE)
get_property(is_trial GLOBAL PROPERTY IN_TRY_COMPILE)
if(is_trial)
  foreach(name IN LISTS choices)
    set(${name} $ENV{TRIAL_${name}})
  endforeach()
else()
  set(OPSCOPE_PORTABLE_FOR ${own_machine} CACHE STRING "The kind of machine to build for")
  execute_process(COMMAND ${Python_EXECUTABLE} -m scripts.toolchain ${OPSCOPE_PORTABLE_FOR}
    WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR}/.. OUTPUT_VARIABLE OPSCOPE_TOOLCHAIN OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND_ERROR_IS_FATAL ANY)
  foreach(name IN LISTS choices)
    set(ENV{TRIAL_${name}} ${${name}})
  endforeach()
endif()

if(OPSCOPE_PORTABLE_FOR STREQUAL macos)
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_SYSTEM_PROCESSOR arm64)
  set(CMAKE_SYSTEM_VERSION 24)
  set(CMAKE_CXX_COMPILER ${Python_EXECUTABLE} -m ziglang c++ -target aarch64-macos.26.0)
  set(CMAKE_CXX_ARCHIVE_CREATE "${Python_EXECUTABLE} -m ziglang ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_CXX_ARCHIVE_FINISH "")
  # CMake asks for this program, which only an installation would run.
  set(CMAKE_INSTALL_NAME_TOOL false)
else()
  set(CMAKE_CXX_COMPILER ${OPSCOPE_TOOLCHAIN}/tools/bin/${OPSCOPE_PORTABLE_FOR}-conda-linux-gnu-g++)
  set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,-rpath-link,${OPSCOPE_TOOLCHAIN}/target/lib)
  if(NOT OPSCOPE_PORTABLE_FOR STREQUAL own_machine)
    set(CMAKE_SYSTEM_NAME Linux)
    set(CMAKE_SYSTEM_PROCESSOR ${OPSCOPE_PORTABLE_FOR})
  endif()
endif()

set(CMAKE_PROGRAM_PATH ${OPSCOPE_TOOLCHAIN}/tools/bin)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${OPSCOPE_TOOLCHAIN}/target/include)
set(CMAKE_FIND_ROOT_PATH ${OPSCOPE_TOOLCHAIN}/target)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind IN ITEMS LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "")
set(OPSCOPE_DAGRE ${OPSCOPE_TOOLCHAIN}/target/include/dagre.min.js CACHE FILEPATH "")
