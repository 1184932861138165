# Runs at installation. It copies what `command` needs from the folder `libraries` to `destination`.
#
# Each copy gets a name of its own. Otherwise a GPU's driver, which `opscope peak` loads, would get these libraries in
# place of the system's.
function(bundle_libraries_of file)
  execute_process(COMMAND ${patchelf} --print-needed ${file} OUTPUT_VARIABLE needed COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\n]+" needed "${needed}")
  foreach(name IN LISTS needed)
    if(NOT EXISTS ${libraries}/${name})
      continue()
    endif()
    string(REGEX REPLACE "^lib" "libopscope-" own_name ${name})
    set(copy ${destination}/${own_name})
    execute_process(COMMAND ${patchelf} --replace-needed ${name} ${own_name} ${file} COMMAND_ERROR_IS_FATAL ANY)
    if(NOT EXISTS ${copy})
      execute_process(COMMAND ${strip} --strip-unneeded -o ${copy} ${libraries}/${name} COMMAND_ERROR_IS_FATAL ANY)
      execute_process(COMMAND ${patchelf} --set-soname ${own_name} ${copy} COMMAND_ERROR_IS_FATAL ANY)
      bundle_libraries_of(${copy})
    endif()
  endforeach()
  # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH. The old one goes first, so that none of its text is left.
  cmake_path(GET file PARENT_PATH folder)
  file(RELATIVE_PATH relative ${folder} ${destination})
  execute_process(COMMAND ${patchelf} --remove-rpath ${file} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${patchelf} --force-rpath --set-rpath "$ORIGIN/${relative}" ${file} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE ${destination})
file(MAKE_DIRECTORY ${destination})
bundle_libraries_of(${command})

# conda-forge's compiler has every library that it links look in the compiler's own folder.
cmake_path(GET destination PARENT_PATH recorders)
file(GLOB preloaded ${recorders}/*.so ${recorders}/*/libopscope.so ${recorders}/*/libopscope-probe.so)
foreach(file IN LISTS preloaded)
  execute_process(COMMAND ${patchelf} --remove-rpath ${file} COMMAND_ERROR_IS_FATAL ANY)
endforeach()
