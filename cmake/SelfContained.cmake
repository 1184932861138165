# What an installation from PortableToolchain.cmake holds besides: the command's libraries with their licences, and
# perhaps the recorder for the other kind of processor.
install(DIRECTORY ${OPSCOPE_TOOLCHAIN}/target/licenses DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(OPSCOPE_ALSO_RECORD_ON "" CACHE STRING "x86_64 or aarch64: adds that processor's recorder, for `run --prefix`")
if(OPSCOPE_ALSO_RECORD_ON)
  include(ExternalProject)
  set(other ${PROJECT_BINARY_DIR}/${OPSCOPE_ALSO_RECORD_ON})
  ExternalProject_Add(other_recorder SOURCE_DIR ${PROJECT_SOURCE_DIR} BINARY_DIR ${other} BUILD_ALWAYS ON
    CMAKE_ARGS --toolchain ${CMAKE_TOOLCHAIN_FILE} -DOPSCOPE_PORTABLE_FOR=${OPSCOPE_ALSO_RECORD_ON}
      -DPython_EXECUTABLE=${Python_EXECUTABLE} -DOPSCOPE_RECORDER_ONLY=ON -DCMAKE_UNITY_BUILD=ON -DCMAKE_SKIP_RPATH=ON
      -DCMAKE_SHARED_LINKER_FLAGS=-s -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}
    INSTALL_COMMAND "")
  install(FILES ${other}/libopscope.so ${other}/libopscope-probe.so
    DESTINATION ${OPSCOPE_RECORDER_DIR}/${OPSCOPE_ALSO_RECORD_ON})
endif()

install(CODE "execute_process(
  COMMAND [[${Python_EXECUTABLE}]] -m scripts.bundle_libraries \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\"
    [[${OPSCOPE_TOOLCHAIN}]] [[${CMAKE_STRIP}]]
  WORKING_DIRECTORY [[${PROJECT_SOURCE_DIR}]] COMMAND_ERROR_IS_FATAL ANY)")
