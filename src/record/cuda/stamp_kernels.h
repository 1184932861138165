// The stamps, as PTX that the driver compiles for whichever chip is there.
#pragma once

namespace opscope::record::cuda {

// A module is one of these two openings, and then kStampKernels.
constexpr const char* kOpeningForAnyChip = R"(
.version 6.0
.target sm_50
.address_size 64
)";

// opscope_waiting_stamp starts while the kernel before it still runs, and stores the time once that has ended. It lets
// the next stamp of its chain start meanwhile.
constexpr const char* kOpeningFromHopperOn = R"(
.version 7.8
.target sm_90
.address_size 64

.visible .entry opscope_waiting_stamp(.param .u64 slot) {
  .reg .u64 now, at;
  ld.param.u64 at, [slot];
  griddepcontrol.launch_dependents;
  griddepcontrol.wait;
  mov.u64 now, %globaltimer;
  st.global.u64 [at], now;
  ret;
}
)";

// opscope_start and opscope_stamp store the time in one slot; they differ in name so that a trace tells them apart.
// opscope_end copies `count` slots to the host, with the time in place of slot 1.
constexpr const char* kStampKernels = R"(
.visible .entry opscope_start(.param .u64 slot) {
  .reg .u64 now, at;
  mov.u64 now, %globaltimer;
  ld.param.u64 at, [slot];
  st.global.u64 [at], now;
  ret;
}

.visible .entry opscope_stamp(.param .u64 slot) {
  .reg .u64 now, at;
  mov.u64 now, %globaltimer;
  ld.param.u64 at, [slot];
  st.global.u64 [at], now;
  ret;
}

.visible .entry opscope_end(.param .u64 slots, .param .u64 out, .param .u32 count) {
  .reg .u64 now, from, to, offset, value;
  .reg .u32 index, block, threads, limit;
  .reg .pred past, is_end;
  mov.u64 now, %globaltimer;
  mov.u32 index, %tid.x;
  mov.u32 block, %ctaid.x;
  mov.u32 threads, %ntid.x;
  mad.lo.u32 index, block, threads, index;
  ld.param.u32 limit, [count];
  setp.ge.u32 past, index, limit;
  @past ret;
  ld.param.u64 from, [slots];
  ld.param.u64 to, [out];
  mul.wide.u32 offset, index, 8;
  add.u64 from, from, offset;
  add.u64 to, to, offset;
  ld.global.u64 value, [from];
  setp.eq.u32 is_end, index, 1;
  selp.u64 value, now, value, is_end;
  // The host waits for every word to be other than 0, even one whose stamp could not be launched.
  max.u64 value, value, 2;
  st.global.u64 [to], value;
  ret;
}
)";

}  // namespace opscope::record::cuda
