# What `cmake --install` and `cpack` put on a machine.
install(TARGETS opscope RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

# The command writes its own man page and completions, so a build for another machine has none.
if(NOT CMAKE_CROSSCOMPILING)
  set(generated ${PROJECT_BINARY_DIR}/generated)
  add_custom_command(
    OUTPUT ${generated}/opscope.1.gz ${generated}/opscope ${generated}/_opscope ${generated}/opscope.fish
    COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
    COMMAND opscope man | gzip -9n > ${generated}/opscope.1.gz
    COMMAND opscope completions bash > ${generated}/opscope
    COMMAND opscope completions zsh > ${generated}/_opscope
    COMMAND opscope completions fish > ${generated}/opscope.fish
    DEPENDS opscope)
  add_custom_target(shell_support ALL DEPENDS ${generated}/opscope.1.gz)
  install(FILES ${generated}/opscope.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${generated}/opscope DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(FILES ${generated}/_opscope DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
  install(FILES ${generated}/opscope.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The opscope maintainers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Shows which op, tensor and layer takes the time in an unmodified llama.cpp or\nother ggml program, and on which backend.")
set(CPACK_STRIP_FILES ON)
include(CPack)
