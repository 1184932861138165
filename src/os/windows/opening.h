// Opens files with the rights and the errors that the rest of opscope expects.
#pragma once

#include <memory>
#include <string>

#include "os/windows/handle.h"

namespace opscope::os {

// Sets errno to the nearest one to the last error of Windows, and returns it.
int take_last_error();

// For a file or folder that only this user and the system may open. What is created in such a folder is private too.
SECURITY_ATTRIBUTES* private_rights();

// Others may go on reading, writing and deleting the file, as on other systems. If it is null, errno says why.
Handle open_shared(const std::string& path, DWORD access, DWORD creation, bool is_private = false, DWORD flags = 0);
// The C library's number for it, or -1.
int descriptor_for(Handle file);
HANDLE handle_of(int file);

bool is_console(HANDLE handle);

// A program or DLL as the loader would lay it out, though none of it runs. Null for a file of another kind.
std::shared_ptr<const void> map_image(const std::string& path);

}  // namespace opscope::os
