// Preloaded beside the recorder, so that a benchmark can take the hooks out of a running program and put them back.
//
// It reads `0` or `1` from the named pipe SWITCH_HOOKS.in, and answers on SWITCH_HOOKS.out once that is done.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "switch_hooks.h"

enum { kMaxPath = 1024 };

static FILE* open_pipe(const char* suffix, const char* mode) {
  char path[kMaxPath];
  snprintf(path, sizeof path, "%s.%s", getenv("SWITCH_HOOKS"), suffix);
  return fopen(path, mode);
}

static void* obey(void* unused) {
  FILE* commands = open_pipe("in", "r");
  FILE* answers = open_pipe("out", "w");
  for (int command = 0; commands && answers && (command = fgetc(commands)) != EOF;) {
    fputc(switch_hooks(command == '1') ? command : '?', answers);
    fflush(answers);
  }
  if (commands) fclose(commands);
  if (answers) fclose(answers);
  return unused;
}

__attribute__((constructor)) static void start(void) {
  pthread_t thread;
  if (dlsym(RTLD_DEFAULT, "opscope_control") && getenv("SWITCH_HOOKS")) pthread_create(&thread, NULL, obey, NULL);
}
