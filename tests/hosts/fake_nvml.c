// Stands in for NVIDIA's management library, with two synthetic GPUs.
//
// The second GPU lists the process whose id is in the file FAKE_NVML_PID, and draws 300 W. The first draws 50 W.
// FAKE_NVML_REASONS holds the second's clock at half, for those reasons, from its third reading on. FAKE_NVML_FAULT is
// `crash` or `hang`. FAKE_NVML_LOG gets a line for each reading of the `power`, or of the `counter` of energy.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kClockOfCores = 1 };

typedef struct {
  unsigned watts;
  unsigned readings;
} Gpu;
typedef struct {
  unsigned pid;
  uint64_t used_bytes;
  unsigned instances[2];
} Process;

static Gpu gpus[] = {{50, 0}, {300, 0}};

static int has_fault(const char* name) {
  const char* fault = getenv("FAKE_NVML_FAULT");
  return fault && strcmp(fault, name) == 0;
}

static uint64_t reasons_of(const Gpu* gpu) {
  const char* reasons = getenv("FAKE_NVML_REASONS");
  return reasons && gpu == &gpus[1] && gpu->readings > 2 ? strtoull(reasons, NULL, 0) : 0;
}

static int answer(unsigned* out, unsigned value) {
  *out = value;
  return 0;
}

static void log_reading(const char* kind) {
  const char* path = getenv("FAKE_NVML_LOG");
  FILE* log = path ? fopen(path, "a") : NULL;
  if (log) fprintf(log, "%s\n", kind);
  if (log) fclose(log);
}

// NOLINTBEGIN(readability-identifier-naming)
int nvmlInit_v2(void) {
  if (has_fault("crash")) kill(getpid(), SIGKILL);
  while (has_fault("hang")) pause();
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) { return answer(count, 2); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu** gpu) {
  *gpu = &gpus[index];
  return 0;
}

int nvmlDeviceGetName(Gpu* gpu, char* name, unsigned room) {
  return snprintf(name, room, "Synthetic %u", gpu->watts) < 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Gpu* gpu, unsigned* count, Process* processes) {
  const char* path = getenv("FAKE_NVML_PID");
  FILE* file = path && gpu == &gpus[1] ? fopen(path, "r") : NULL;
  char pid[16] = "";
  if (file && !fgets(pid, sizeof pid, file)) pid[0] = 0;
  if (file) fclose(file);
  processes[0] = (Process){.pid = 1};
  processes[1] = (Process){.pid = (unsigned)strtoul(pid, NULL, 10)};
  return answer(count, 2);
}

int nvmlDeviceGetTotalEnergyConsumption(Gpu* gpu, uint64_t* millijoules) {
  log_reading("counter");
  *millijoules = gpu->watts;
  return 0;
}

int nvmlDeviceGetPowerUsage(Gpu* gpu, unsigned* milliwatts) {
  log_reading("power");
  ++gpu->readings;
  return answer(milliwatts, 1000 * gpu->watts);
}

int nvmlDeviceGetMaxClockInfo(Gpu* gpu, int clock, unsigned* mhz) {
  (void)gpu;
  return answer(mhz, clock == kClockOfCores ? 2100 : 5000);
}

int nvmlDeviceGetClockInfo(Gpu* gpu, int clock, unsigned* mhz) {
  return answer(mhz, clock != kClockOfCores ? 5000 : reasons_of(gpu) > 2 ? 900 : 1800);
}

int nvmlDeviceGetTemperature(Gpu* gpu, int sensor, unsigned* celsius) {
  return answer(celsius, gpu->watts / 4 + sensor);
}

int nvmlDeviceGetCurrentClocksThrottleReasons(Gpu* gpu, uint64_t* reasons) {
  *reasons = reasons_of(gpu);
  return 0;
}

int nvmlDeviceGetMemoryInfo(Gpu* gpu, uint64_t* total_free_and_used) {
  total_free_and_used[0] = (uint64_t)1 << 32;
  total_free_and_used[2] = (uint64_t)gpu->watts << 20;
  total_free_and_used[1] = total_free_and_used[0] - total_free_and_used[2];
  return 0;
}
// NOLINTEND(readability-identifier-naming)
