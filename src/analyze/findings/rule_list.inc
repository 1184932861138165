// Every rule behind a finding, with the data that it needs. Each line also declares its function.
// A stage rule is asked about each phase of each context; `stage_has` is in rule.h. A run rule is asked once; `has` is
// in profile/has.h.
//
// No rule runs under --name, --backend or an experiment. Only the costliest finding of each id is kept, and `kExplains`
// in findings.cpp drops one that another explains.
STAGE_RULE(bandwidth_bound, stage_has::all_its_time)
STAGE_RULE(below_roof, stage_has::all_its_time)
STAGE_RULE(cpu_fallback, stage_has::telling_ops)
STAGE_RULE(room_on_device, stage_has::all_its_time)
STAGE_RULE(copy_bound, stage_has::steps)
STAGE_RULE(idle_gpu, stage_has::all_its_time)
STAGE_RULE(cuda_graphs_off, stage_has::all_its_time)
STAGE_RULE(cuda_graphs_recaptured, stage_has::all_its_time)
STAGE_RULE(barrier_wait, stage_has::all_its_time)
STAGE_RULE(busy_cores, stage_has::all_its_time)
STAGE_RULE(attention_at_depth, stage_has::all_its_time)
STAGE_RULE(page_faults, stage_has::all_its_time)
STAGE_RULE(slow_layer, stage_has::steps)
RUN_RULE(slots_full, has::requests)
RUN_RULE(unbatched, has::requests)
RUN_RULE(prompt_reprocessed, has::requests)
RUN_RULE(prefill_stalls_decode, has::requests)
RUN_RULE(slow_sampler, has::requests)
RUN_RULE(slow_load, has::requests)
RUN_RULE(speculation_loses, has::requests)
RUN_RULE(drafts_rejected, has::draft_totals)
RUN_RULE(slowing_down, has::graphs)
RUN_RULE(compile_in_kernels, has::runtime_events)
RUN_RULE(compiled_twice, has::runtime_events)
RUN_RULE(low_hit_rate, has::runtime_events)
RUN_RULE(pool_unused, has::runtime_events)
RUN_RULE(never_released, has::runtime_events)
