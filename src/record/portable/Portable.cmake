# Has a preloaded recorder load with glibc from 2.17 and with musl, whichever glibc has built it.
#
# A linker that sees the real C library ties each function to that library's newest version of it, and an older loader
# then refuses to start the host. So the recorder is linked against empty stand-ins that have only the libraries' names,
# and asks for no versions. missing_functions.cpp supplies what the older libraries lack altogether.
add_library(opscope_portable INTERFACE)
if(ANDROID OR OPSCOPE_SANITIZE)
  target_link_libraries(opscope_portable INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(opscope_portable INTERFACE -static-libstdc++ -static-libgcc)
  return()
endif()

file(CONFIGURE OUTPUT stand_in.cpp CONTENT "")
foreach(name IN ITEMS libc.so.6 libpthread.so.0 libdl.so.2 libm.so.6)
  set(stand_in ${CMAKE_CURRENT_BINARY_DIR}/stand-in-${name})
  add_custom_command(OUTPUT ${stand_in}
    COMMAND ${CMAKE_CXX_COMPILER} -shared -nostdlib -Wl,-soname,${name} stand_in.cpp -o ${stand_in})
  list(APPEND stand_ins ${stand_in})
endforeach()
add_custom_target(opscope_stand_ins DEPENDS ${stand_ins})
add_dependencies(opscope_portable opscope_stand_ins)

add_library(opscope_missing_functions OBJECT ${CMAKE_CURRENT_LIST_DIR}/missing_functions.cpp)
target_link_libraries(opscope_missing_functions PRIVATE opscope_common)
target_compile_options(opscope_missing_functions PRIVATE ${recorder_options})
add_dependencies(opscope_portable opscope_missing_functions)

list(JOIN stand_ins "," stand_in_list)
target_link_options(opscope_portable INTERFACE -nodefaultlibs
  LINKER:--push-state,--no-as-needed,${stand_in_list},--pop-state)
target_link_libraries(opscope_portable INTERFACE $<TARGET_OBJECTS:opscope_missing_functions> -l:libstdc++.a -lgcc_eh -lgcc)
