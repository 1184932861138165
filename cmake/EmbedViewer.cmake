# A script: fills viewer/index.html with the bundled script, style and layout library, and wraps it in C++.
file(READ ${VIEWER}/index.html page)
file(READ ${BUNDLE}/main.js script)
file(READ ${BUNDLE}/style/index.css style)
if(DAGRE)
  file(READ ${VIEWER}/dagre-notice.txt notice)
  file(READ ${DAGRE} library)
  set(dagre "/*\n${notice}*/\n${library}")
endif()
string(CONFIGURE "${page}" page @ONLY)
file(WRITE ${BUNDLE}/page_template.cpp "#include <string_view>
#pragma GCC diagnostic ignored \"-Woverlength-strings\"
namespace opscope::write {
std::string_view page_template() { return R\"opscope_page(${page})opscope_page\"; }
}
")
