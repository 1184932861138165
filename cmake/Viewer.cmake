# Bundles viewer/ into one page, which is compiled into the command.
find_program(OPSCOPE_ESBUILD esbuild REQUIRED)
file(GLOB in_conda "$ENV{CONDA_PREFIX}/lib/python3.*/site-packages/xstatic/pkg/dagre/data")
find_file(OPSCOPE_DAGRE dagre.min.js NO_CMAKE_FIND_ROOT_PATH
  PATHS ${in_conda} /usr/lib/python3/dist-packages/xstatic/pkg/dagre/data /usr/share/nodejs/dagre/dist)
if(NOT OPSCOPE_DAGRE)
  message(WARNING "dagre.min.js was not found, so pages will not draw the op graph. Name it with -DOPSCOPE_DAGRE=FILE.")
endif()

set(viewer ${PROJECT_SOURCE_DIR}/viewer)
set(bundle ${PROJECT_BINARY_DIR}/generated/viewer)
set(OPSCOPE_PAGE_TEMPLATE ${bundle}/page_template.cpp)
file(GLOB_RECURSE viewer_files CONFIGURE_DEPENDS ${viewer}/*.js ${viewer}/*.css ${viewer}/*.html ${viewer}/*.txt)
add_custom_command(
  OUTPUT ${OPSCOPE_PAGE_TEMPLATE}
  COMMAND ${OPSCOPE_ESBUILD} main.js style/index.css --bundle --minify --log-level=warning --outdir=${bundle}
  COMMAND ${CMAKE_COMMAND} -DVIEWER=${viewer} -DBUNDLE=${bundle} -DDAGRE=${OPSCOPE_DAGRE}
          -P ${CMAKE_CURRENT_LIST_DIR}/EmbedViewer.cmake
  WORKING_DIRECTORY ${viewer}
  DEPENDS ${viewer_files} ${CMAKE_CURRENT_LIST_DIR}/EmbedViewer.cmake
  VERBATIM)
