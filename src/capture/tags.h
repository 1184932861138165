// Every record's tag. Released tags keep their number and meaning; a record may only gain fields at its end.
#pragma once

#include <cstdint>

namespace opscope::capture {

// Time since the process's origin, in the unit that its ChunkInfo records let a reader work out.
using Ticks = uint64_t;

enum class Tag : uint8_t {
  kChunkInfo = 1,
  kProperty = 2,
  kUsage = 3,
  kPiece = 4,
  kProcessEnd = 5,
  kRunEnd = 6,
  kWindowBegin = 7,
  kWindowEnd = 8,
  kHole = 9,
  kEarlierTotal = 10,

  kThreadInfo = 16,
  kGap = 17,
  kNote = 18,
  kCallBegin = 19,
  kCallEnd = 20,
  kBatchSequence = 21,
  kContextInfo = 22,
  kMark = 23,
  kTask = 24,
  kGraphBegin = 25,
  kGraphEnd = 26,
  kSplitBegin = 27,
  kSplitEnd = 28,
  kCopy = 29,
  kWait = 30,
  kBackendInfo = 31,
  kDeviceInfo = 32,
  kBufferAlloc = 33,
  kBufferFree = 34,
  kLibraryInfo = 35,
  kHostOps = 36,
  kUnusedInstructions = 37,
  kSequenceMark = 38,
  kOutputRead = 39,
  kTokenShown = 40,
  kExchange = 41,
  kGraphBatch = 42,
  kHostOpsPassedOver = 43,

  kGraphDefinition = 48,
  kGraphBuffer = 49,
  kGraphTensor = 50,
  kGraphVariant = 51,
  kGraphPatches = 52,

  kPlanDefinition = 64,
  kPlanKernel = 65,
  kPlanLaunch = 66,
  kDeviceSplit = 67,
  kLaunchTimes = 68,
  kDeviceStamps = 69,
  kKernelName = 70,
  kKernelActivity = 71,
  kQueueCommand = 72,
  kQueueDevice = 73,
  kSteppedOps = 74,
  kSplitPart = 75,
  kSharedStamps = 76,

  kValueSubject = 80,
  kNodeValues = 81,
  kFaultInput = 82,
  kSavedFile = 83,
  kRouteTrial = 84,
  kUnroutedProduct = 85,
  kAttentionCall = 86,

  kStackFrame = 96,
  kStackSample = 97,
  kSensorReading = 98,
};

}  // namespace opscope::capture
