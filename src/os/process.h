// This process: its variables, rights, terminal, signals and libraries.
#pragma once

#include <cstdint>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>

namespace opscope::os {

// Call it first. Pipes then carry bytes as they are, and a write that passes a limit on files' sizes fails instead of
// ending the process.
void prepare_process();
uint32_t process_id();

std::map<std::string, std::string> environment();
void set_variable(const std::string& name, const std::string& value);
void unset_variable(const std::string& name);

bool is_superuser();
// The path of its executable file.
std::string own_program();

bool is_terminal(std::FILE* stream);
// Whether it is a pipe or a socket that nobody reads any more.
bool has_lost_its_reader(std::FILE* stream);
// 0 if the stream is no terminal.
size_t terminal_columns(std::FILE* stream);

// Of UTF-8, at once and whatever the terminal's code page is. Returns 0 or an errno.
int write_to_stream(std::FILE* stream, std::string_view text);

// A write to a closed pipe or socket then fails instead of ending the process. Programs that it starts are unaffected.
void survive_closed_pipes();
// As in `Segmentation fault`.
std::string describe_signal(int number);
// Has a crash print the message, which must outlive the process, and exit with the status.
void explain_crashes(const char* message, int status);

// Both return null on failure. A library is never closed.
void* open_library(const char* name);
void* find_in_library(void* library, const char* name);

}  // namespace opscope::os
