// A program without ggml, for what the launcher and the C API do on Windows.
//
// usage: small_host echo WORDS… | copy | exit STATUS | wait | api | start COMMAND_LINE | interrupt COMMAND_LINE
// `echo` prints each word and then the variable VALUE, in UTF-8 and with a null after each. `copy` copies its input.
// `wait` makes the file `ready` and ends at Ctrl-C, with 40 plus their number. `start` does not wait for its command.
// `interrupt` runs its command in a console of its own, and presses Ctrl-C there once the file `ready` exists.
#include <fcntl.h>
#include <io.h>
#include <opscope/opscope.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

static volatile LONG interrupts;

static BOOL WINAPI count_interrupt(DWORD kind) { return kind == CTRL_C_EVENT && InterlockedIncrement(&interrupts); }

static void print_word(const wchar_t* word) {
  static char text[4096];
  fwrite(text, 1, (size_t)WideCharToMultiByte(CP_UTF8, 0, word, -1, text, sizeof text, NULL, NULL), stdout);
}

static DWORD WINAPI call_kernels(void* unused) {
  for (int i = 0; i < 100; ++i) {
    const opscope_scope graph = opscope_graph_begin();
    opscope_end(opscope_kernel_begin("blur", "f32", 0, 1000, 64));
    opscope_end(graph);
  }
  return unused != NULL;
}

static HANDLE start(wchar_t* line) {
  STARTUPINFOW start_up = {.cb = sizeof start_up};
  PROCESS_INFORMATION child = {0};
  if (!CreateProcessW(NULL, line, NULL, NULL, FALSE, 0, NULL, NULL, &start_up, &child)) exit(3);
  return child.hProcess;
}

static int interrupt(wchar_t* line) {
  FreeConsole();
  AllocConsole();
  SetConsoleCtrlHandler(NULL, FALSE);
  SetConsoleCtrlHandler(count_interrupt, TRUE);
  HANDLE child = start(line);
  while (GetFileAttributesA("ready") == INVALID_FILE_ATTRIBUTES && WaitForSingleObject(child, 10) == WAIT_TIMEOUT) {
  }
  GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0);
  DWORD status = 0;
  WaitForSingleObject(child, INFINITE);
  GetExitCodeProcess(child, &status);
  return (int)status;
}

static int await_interrupt(void) {
  SetConsoleCtrlHandler(count_interrupt, TRUE);
  fclose(fopen("ready", "w"));
  while (interrupts == 0) Sleep(10);
  Sleep(300);
  return 40 + (int)interrupts;
}

int wmain(int argc, wchar_t** argv) {
  _setmode(_fileno(stdin), _O_BINARY);
  _setmode(_fileno(stdout), _O_BINARY);
  const wchar_t* scene = argc > 1 ? argv[1] : L"";
  if (wcscmp(scene, L"exit") == 0) return (int)wcstoul(argv[2], NULL, 0);
  if (wcscmp(scene, L"start") == 0) return start(argv[2]) == NULL;
  if (wcscmp(scene, L"interrupt") == 0) return interrupt(argv[2]);
  if (wcscmp(scene, L"wait") == 0) return await_interrupt();
  if (wcscmp(scene, L"echo") == 0) {
    for (int i = 2; i < argc; ++i) print_word(argv[i]);
    if (_wgetenv(L"VALUE")) print_word(_wgetenv(L"VALUE"));
  }
  for (int byte = 0; wcscmp(scene, L"copy") == 0 && (byte = getchar()) != EOF;) putchar(byte);
  if (wcscmp(scene, L"api") == 0) {
    // More threads than the recorder has lanes, so that those must be given back.
    for (int i = 0; i < 600; ++i) WaitForSingleObject(CreateThread(NULL, 0, call_kernels, NULL, 0, NULL), INFINITE);
    printf("%d\n", opscope_recording());
  }
  return 0;
}
