// Made from src/flags/registries by `OPSCOPE_UPDATE_GOLDEN=1 build/unit_tests`.
R"table(programs | sd sd-*
private | --cond-crossattn
on-off | GGML_OPENCL_REPLAY_FA GGML_OPENCL_MLDRIFT
on-off | GGML_OPENCL_REPLAY_DYNAMIC_4352 GGML_OPENCL_MLDRIFT_DYNAMIC_4352
number | GGML_OPENCL_REPLAY_Q_SCALE_MUL GGML_OPENCL_MLDRIFT_Q_SCALE_MUL
on-off | GGML_OPENCL_REPLAY_NO_SCALE GGML_OPENCL_MLDRIFT_NO_SCALE
on-off | GGML_OPENCL_REPLAY_NO_REORDER_OUT GGML_OPENCL_MLDRIFT_NO_REORDER_OUT
text | GGML_OPENCL_REPLAY_INPUT_MAP GGML_OPENCL_MLDRIFT_INPUT_MAP
text | GGML_OPENCL_REPLAY_OUTPUT_BUF GGML_OPENCL_MLDRIFT_OUTPUT_BUF
on-off | GGML_OPENCL_REPLAY_H30_IO_FIRST GGML_OPENCL_MLDRIFT_H30_IO_FIRST
on-off | GGML_OPENCL_REPLAY_H30_OP_SCHEDULE GGML_OPENCL_MLDRIFT_H30_OP_SCHEDULE
on-off | GGML_OPENCL_REPLAY_H30_SIMPLE_ORDER GGML_OPENCL_MLDRIFT_H30_SIMPLE_ORDER
number | GGML_OPENCL_REPLAY_KV_KEEP_HEAD GGML_OPENCL_MLDRIFT_KV_KEEP_HEAD
number | GGML_OPENCL_REPLAY_KV_KEEP_TAIL GGML_OPENCL_MLDRIFT_KV_KEEP_TAIL
on-off | GGML_OPENCL_REPLAY_KV_CROP_TAIL GGML_OPENCL_MLDRIFT_KV_CROP_TAIL
on-off | GGML_OPENCL_REPLAY_FORCE_FINISH GGML_OPENCL_MLDRIFT_FORCE_FINISH
text | SD_OCL_Q4_GEMM_FP16_CHUNK_ACC_SUBSTR
number | SD_OCL_Q4_GEMM_FP16_CHUNK_ITERS
on-off | SD_OCL_Q4_GEMM_F32_ACT_NO_AUTO
text | SD_OCL_Q4_GEMM_F32_ACT_SUBSTR
model | SD_QCOM_ML_VAE_DIR
on-off | SD_QCOM_ML_VAE_HOST_ATTN
word | SD_QCOM_ML_VAE_HOST_ATTN_BACKEND | ggml opencl cpu replay mldrift
on-off | SD_QCOM_ML_VAE_HOST_ATTN_BACKEND_PROFILE
on-off | SD_QCOM_ML_VAE_TRY_TILED
number | SD_QCOM_ML_VAE_TILE_SIZE
number | SD_QCOM_ML_VAE_TILE_OVERLAP
on-off | SD_QCOM_ML_VAE_OPTIMIZE_MEM
on-off | SD_QCOM_ML_VAE_PREPARE
on-off | SD_QCOM_ML_VAE_DISABLE_MNN_ATTN
on-off | SD_QCOM_ML_VAE_FALLBACK_ATTN_16384
word | SD_QCOM_ML_VAE_REPLAY_LIB_DIR SD_QCOM_ML_VAE_MLDRIFT_LIB_DIR
number | SD_QCOM_ML_VAE_REPLAY_Q_SCALE_MUL SD_QCOM_ML_VAE_MLDRIFT_Q_SCALE_MUL
text | --vae-backend
word | --cond-crossattn
none | --disable-auto-resize-ref-image
programs
on-off | GGML_CPU_DISABLE_FUSION
on-off | GGML_CPU_TILED_MM
number | GGML_KLEIDIAI_SME
number | GGML_OP_OFFLOAD_MIN_BATCH
word | GGML_BACKEND_PATH
on-off | GGML_DISABLE_VULKAN
number | GGML_SCHED_DEBUG
on-off | GGML_CUDA_DISABLE_GRAPHS
on-off | GGML_CUDA_DISABLE_FUSION
on-off | GGML_CUDA_NO_PINNED
on-off | GGML_CUDA_ENABLE_UNIFIED_MEMORY
on-off | GGML_CUDA_REGISTER_HOST
on-off | GGML_CUDA_P2P
on-off | GGML_CUDA_GRAPH_OPT
on-off | GGML_CUDA_PDL
text | GGML_CUDA_ALLREDUCE
number | GGML_CUDA_AR_COPY_THRESHOLD
number | GGML_CUDA_AR_COPY_CHUNK_BYTES
number | GGML_CUDA_AR_BF16_THRESHOLD
number | GGML_CUDA_GRAPH_CHUNK_SIZE
text | GGML_CUDA_MMQ_PREC
text | GGML_CUDA_CUBLAS_COMPUTE_TYPE
on-off | GGML_CUDA_FORCE_CUBLAS_COMPUTE_16F
on-off | GGML_CUDA_FORCE_CUBLAS_COMPUTE_32F
text | GGML_VK_VISIBLE_DEVICES
on-off | GGML_VK_PREFER_HOST_MEMORY
on-off | GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM
on-off | GGML_VK_ALLOW_SYSMEM_FALLBACK
on-off | GGML_VK_ENABLE_MEMORY_PRIORITY
number | GGML_VK_FORCE_MAX_ALLOCATION_SIZE
number | GGML_VK_FORCE_MAX_BUFFER_SIZE
number | GGML_VK_SUBALLOCATION_BLOCK_SIZE
number | GGML_VK_MAX_NODES_PER_SUBMIT
on-off | GGML_VK_DISABLE_GRAPH_OPTIMIZE
on-off | GGML_VK_DISABLE_FUSION
on-off | GGML_VK_DISABLE_MULTI_ADD
on-off | GGML_VK_DISABLE_ASYNC
on-off | GGML_VK_ALLOW_GRAPHICS_QUEUE
on-off | GGML_VK_DISABLE_COOPMAT
on-off | GGML_VK_DISABLE_COOPMAT2
on-off | GGML_VK_DISABLE_INTEGER_DOT_PRODUCT
on-off | GGML_VK_DISABLE_BFLOAT16
on-off | GGML_VK_DISABLE_F16
on-off | GGML_VK_DISABLE_MMVQ
on-off | GGML_VK_FORCE_MMVQ
on-off | GGML_VK_PERF_LOGGER
on-off | GGML_VK_PERF_LOGGER_CONCURRENT
number | GGML_VK_PERF_LOGGER_FREQUENCY
on-off | GGML_METAL_CONCURRENCY_DISABLE
on-off | GGML_METAL_FUSION_DISABLE
on-off | GGML_METAL_GRAPH_OPTIMIZE_DISABLE
on-off | GGML_METAL_BF16_DISABLE
on-off | GGML_METAL_TENSOR_DISABLE
on-off | GGML_METAL_TENSOR_ENABLE
on-off | GGML_METAL_NO_RESIDENCY
on-off | GGML_METAL_SHARED_BUFFERS_DISABLE
text | GGML_OPENCL_PLATFORM
text | GGML_OPENCL_DEVICE
on-off | GGML_OPENCL_DISABLE_FUSION
on-off | GGML_OPENCL_ADRENO_USE_LARGE_BUFFER
word | GGML_OPENCL_KERNEL_CACHE_DIR
text | GGML_OPENCL_OPFILTER
number | GGML_OPENCL_FA_DECOMPOSE_MB
number | GGML_OPENCL_FA_KV_PITCH_ROUND
number | GGML_OPENCL_FA_KV_PITCH_ROUND_MIN
number | GGML_OPENCL_FD_KV_PER_SPLIT
number | GGML_OPENCL_MOE_BIN_MIN_ROUTINGS
number | GGML_OPENCL_Q1_0_GEMV_NSG1_MIN_M
on-off | GGML_SYCL_ENABLE_GRAPH
on-off | GGML_SYCL_ENABLE_DNN
on-off | GGML_SYCL_ENABLE_OPT
on-off | GGML_SYCL_PRIORITIZE_DMMV
on-off | GGML_SYCL_NO_PINNED
number | GGML_SYCL_FA_ONEDNN_MAX_KV
number | GGML_SYCL_MKL_FA_Q_TILE
text | GGML_OPENVINO_DEVICE
number | GGML_OPENVINO_PREFILL_CHUNK_SIZE
number | GGML_OPENVINO_LAZY_HOST_THRESHOLD_MB
text | GGML_CANN_MEM_POOL
number | GGML_HEXAGON_NDEV
number | GGML_HEXAGON_NHVX
text | GGML_HEXAGON_DEVICES
number | GGML_HEXAGON_OPBATCH
text | GGML_HEXAGON_VMEM
text | GGML_HEXAGON_MBUF
text | GGML_HEXAGON_POWER_MODE
text | GGML_HEXAGON_OPFILTER
text | GGML_HEXAGON_PROFILE
programs | llama-batched-bench
number | -npp
number | -ntg
number | -npl
none | -pps
none | -tgs
word | --output-format | md jsonl
programs | llama-bench
word | -fa --flash-attn | 0 1 on off auto
word | -nkvo --no-kv-offload | 0 1
word | -nopo --no-op-offload | 0 1
word | --no-host | 0 1
word | -mmp --mmap | 0 1
word | -dio --direct-io | 0 1
word | --repack | 0 1
word | -embd --embeddings | 0 1
number | -fitt --fit-target
number | -p --n-prompt
number | -n --n-gen
number | -pg
number | -d --n-depth
number | -r --repetitions
number | --delay
word | -o --output | csv json jsonl md sql none
word | -oe --output-err | csv json jsonl md sql none
programs | llama-* llama
number | -n --n-predict --predict
number | LLAMA_ARG_N_PREDICT
number | --keep
none | --context-shift
on-off | LLAMA_ARG_CONTEXT_SHIFT
none | --no-context-shift
none | --ignore-eos
none | --warmup
none | --no-warmup
number | -gan --grp-attn-n
number | LLAMA_ARG_GRP_ATTN_N
number | -gaw --grp-attn-w
number | LLAMA_ARG_GRP_ATTN_W
word | -rea --reasoning | on off 1 0 true false enabled disabled auto -1
word | LLAMA_ARG_REASONING | on off 1 0 true false enabled disabled auto -1
text | --reasoning-effort
text | LLAMA_ARG_REASONING_EFFORT
number | --reasoning-budget
number | LLAMA_ARG_THINK_BUDGET
number | -s --seed
text | --samplers
text | --sampling-seq --sampler-seq
none | -bs --backend-sampling
on-off | LLAMA_ARG_BACKEND_SAMPLING
number | --temperature --temp
number | LLAMA_ARG_TEMPERATURE
number | --top-k
number | LLAMA_ARG_TOP_K
number | --top-p
number | LLAMA_ARG_TOP_P
number | --min-p
number | LLAMA_ARG_MIN_P
number | --top-n-sigma --top-nsigma
number | --typical-p --typical
number | --xtc-probability
number | --xtc-threshold
number | --repeat-last-n
number | --repeat-penalty
number | LLAMA_ARG_REPEAT_PENALTY
number | --presence-penalty
number | LLAMA_ARG_PRESENCE_PENALTY
number | --frequency-penalty
number | LLAMA_ARG_FREQUENCY_PENALTY
number | --dry-multiplier
number | --dry-base
number | --dry-allowed-length
number | --dry-penalty-last-n
number | --adaptive-target
number | --adaptive-decay
number | --dynatemp-range
number | --dynatemp-exp
number | --mirostat
number | --mirostat-lr
number | --mirostat-ent
none | --embeddings --embedding
on-off | LLAMA_ARG_EMBEDDINGS
none | --reranking --rerank
on-off | LLAMA_ARG_RERANKING
word | --pooling | none mean cls last rank
word | LLAMA_ARG_POOLING | none mean cls last rank
word | --attention | causal non-causal
number | -ns --sequences
number | --chunks
number | --from-chunk --chunk
number | --chunk-size
number | --ppl-stride
number | --hellaswag-tasks
number | --winogrande-tasks
number | --multiple-choice-tasks
number | --junk
number | --pca-batch
number | --pca-iter
number | -epochs --epochs
number | --diffusion-steps
number | --diffusion-block-length
number | --diffusion-algorithm
number | --diffusion-eps
number | --diffusion-alg-temp
number | --diffusion-cfg-scale
number | --diffusion-add-gumbel-noise
model | -mv --model-vocoder
programs | llama-* llama
number | -cram --cache-ram
number | LLAMA_ARG_CACHE_RAM
none | --cache-prompt
on-off | LLAMA_ARG_CACHE_PROMPT
none | --no-cache-prompt
number | --cache-reuse
number | LLAMA_ARG_CACHE_REUSE
none | --cache-idle-slots
on-off | LLAMA_ARG_CACHE_IDLE_SLOTS
none | --no-cache-idle-slots
number | -ctxcp --swa-checkpoints --ctx-checkpoints
number | LLAMA_ARG_CTX_CHECKPOINTS
number | -cms --checkpoint-min-step
number | LLAMA_ARG_CHECKPOINT_MIN_SPACING_NT
number | -cpent --checkpoint-every-n-tokens
number | LLAMA_ARG_CHECKPOINT_EVERY_NT
none | -kvu --kv-unified
on-off | LLAMA_ARG_KV_UNIFIED
none | -no-kvu --no-kv-unified
number | --kv-unified-per-slot
number | LLAMA_ARG_KV_UNIFIED_PER_SLOT
none | -cb --cont-batching
on-off | LLAMA_ARG_CONT_BATCHING
none | -nocb --no-cont-batching
number | -sps --slot-prompt-similarity
number | --threads-http
number | LLAMA_ARG_THREADS_HTTP
number | --sleep-idle-seconds
number | --models-max
number | LLAMA_ARG_MODELS_MAX
number | --models-memory-margin
number | LLAMA_ARG_MODELS_MEMORY_MARGIN
model | -mm --mmproj
model | LLAMA_ARG_MMPROJ
none | --mmproj-auto
on-off | LLAMA_ARG_MMPROJ_AUTO
none | --no-mmproj-auto --no-mmproj
none | --mmproj-offload
on-off | LLAMA_ARG_MMPROJ_OFFLOAD
none | --no-mmproj-offload
text | -mmdev --mmproj-device
text | MTMD_BACKEND_DEVICE
number | --image-min-tokens
number | LLAMA_ARG_IMAGE_MIN_TOKENS
number | --image-max-tokens
number | LLAMA_ARG_IMAGE_MAX_TOKENS
number | --mtmd-batch-max-tokens
number | LLAMA_ARG_MTMD_BATCH_MAX_TOKENS
number | --video-fps
number | LLAMA_ARG_VIDEO_FPS
number | --video-timestamp-interval
number | LLAMA_ARG_VIDEO_TIMESTAMP_INTERVAL
text | --spec-type
text | LLAMA_ARG_SPEC_TYPE
none | --spec-default
model | -md --model-draft --spec-draft-model
model | LLAMA_ARG_SPEC_DRAFT_MODEL
number | --spec-draft-n-max
number | LLAMA_ARG_SPEC_DRAFT_N_MAX
number | --spec-draft-n-min
number | LLAMA_ARG_SPEC_DRAFT_N_MIN
number | --spec-draft-n-ubatch
number | LLAMA_ARG_SPEC_DRAFT_N_UBATCH
number | --draft-p-min --spec-draft-p-min
number | LLAMA_ARG_SPEC_DRAFT_P_MIN
number | --draft-p-split --spec-draft-p-split
number | LLAMA_ARG_SPEC_DRAFT_P_SPLIT
word | --spec-draft-sampling | greedy probabilistic
word | LLAMA_ARG_SPEC_DRAFT_SAMPLING | greedy probabilistic
none | --spec-draft-backend-sampling
on-off | LLAMA_ARG_SPEC_DRAFT_BACKEND_SAMPLING
none | --no-spec-draft-backend-sampling
number | -ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl | auto all
number | LLAMA_ARG_N_GPU_LAYERS_DRAFT | auto all
text | -devd --device-draft --spec-draft-device
text | -otd --override-tensor-draft --spec-draft-override-tensor
none | -cmoed --cpu-moe-draft --spec-draft-cpu-moe
on-off | LLAMA_ARG_SPEC_DRAFT_CPU_MOE
number | --spec-draft-ncmoe -ncmoed --n-cpu-moe-draft --spec-draft-n-cpu-moe
number | LLAMA_ARG_SPEC_DRAFT_N_CPU_MOE
word | -ctkd --cache-type-k-draft --spec-draft-type-k | f32 f16 bf16 f8_e4m3 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl
word | LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K | f32 f16 bf16 f8_e4m3 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl
word | -ctvd --cache-type-v-draft --spec-draft-type-v | f32 f16 bf16 f8_e4m3 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl
word | LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V | f32 f16 bf16 f8_e4m3 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl
number | -td --threads-draft --spec-draft-threads
number | -tbd --threads-batch-draft --spec-draft-threads-batch
text | -Cd --cpu-mask-draft --spec-draft-cpu-mask
text | -Cbd --cpu-mask-batch-draft --spec-draft-cpu-mask-batch
text | -Crd --cpu-range-draft --spec-draft-cpu-range
text | -Crbd --cpu-range-batch-draft --spec-draft-cpu-range-batch
number | --cpu-strict-draft --spec-draft-cpu-strict
number | --cpu-strict-batch-draft --spec-draft-cpu-strict-batch
number | --poll-draft --spec-draft-poll
number | --poll-batch-draft --spec-draft-poll-batch
number | --prio-draft --spec-draft-prio
number | --prio-batch-draft --spec-draft-prio-batch
number | --spec-ngram-mod-n-min
number | --spec-ngram-mod-n-max
number | --spec-ngram-mod-n-match
number | --spec-ngram-simple-size-n
number | --spec-ngram-simple-size-m
number | --spec-ngram-simple-min-hits
number | --spec-ngram-map-k-size-n
number | --spec-ngram-map-k-size-m
number | --spec-ngram-map-k-min-hits
number | --spec-ngram-map-k4v-size-n
number | --spec-ngram-map-k4v-size-m
number | --spec-ngram-map-k4v-min-hits
number | --spec-synth-len
number | LLAMA_ARG_SPEC_SYNTH_LEN
text | --spec-synth-rates
text | LLAMA_ARG_SPEC_SYNTH_RATES
number | --draft --draft-n --draft-max
number | LLAMA_ARG_DRAFT_MAX
number | --draft-n-min --draft-min
number | LLAMA_ARG_DRAFT_MIN
number | -cd --spec-draft-ctx-size --ctx-size-draft
number | LLAMA_ARG_CTX_SIZE_DRAFT
number | --spec-ngram-size-n
number | --spec-ngram-size-m
number | --spec-ngram-min-hits
model | LLAMA_ARG_MODEL_DRAFT
number | LLAMA_ARG_DRAFT_P_MIN
word | LLAMA_ARG_CACHE_TYPE_K_DRAFT | f32 f16 bf16 f8_e4m3 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl
word | LLAMA_ARG_CACHE_TYPE_V_DRAFT | f32 f16 bf16 f8_e4m3 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl
word | LLAMA_ARG_CPU_MOE_DRAFT | on off 1 0 true false enabled disabled
number | LLAMA_ARG_N_CPU_MOE_DRAFT
programs | llama-* llama
subcommand | serve server cli client completion complete bench batched-bench perplexity fit-params quantize download get update version licenses credits help
private | -p --prompt -sys --system-prompt -f --file -sysf --system-prompt-file --in-file -bf --binary-file --prompt-cache -r --reverse-prompt --in-prefix --in-suffix --dry-sequence-breaker -l --logit-bias --grammar --grammar-file -j --json-schema -jf --json-schema-file -lcs --lookup-cache-static -lcd --lookup-cache-dynamic --server-base -mmu --mmproj-url --image --audio --video --video-ffmpeg-dir --rpc -rpc --override-kv -a --alias --tags -mu --model-url -dr --docker-repo -hf -hfr --hf-repo -hff --hf-file -hft --hf-token --spec-draft-hf -hfd -hfrd --hf-repo-draft -hfv -hfrv --hf-repo-v -hffv --hf-file-v --context-file --chunk-separator -o --output --output-file --save-all-logits --kl-divergence-base --embd-separator --cls-separator --host --path --cors-origins --cors-methods --cors-headers --api-prefix --ui-config --webui-config --ui-config-file --webui-config-file --tools --tools-runtime --mcp-servers-config --mcp-servers-json --connect-code --api-key --api-key-file --ssl-key-file --ssl-cert-file --chat-template --chat-template-file --chat-template-kwargs --slot-save-path --media-path --models-dir --models-preset --reasoning-budget-message --positive-file --negative-file --log-file --log-prompts-dir --logits-output-dir --tensor-filter --tts-lang --tts-voice --tts-speaker-file --tts-speaker-text --spec-replace --cfg-negative-prompt --cfg-negative-prompt-file --imatrix --tensor-type-file
on-off | LLAMA_GRAPH_REUSE_DISABLE
on-off | LLAMA_ATTN_ROT_DISABLE
number | -t --threads
number | LLAMA_ARG_THREADS
number | -tb --threads-batch
text | -C --cpu-mask
word | --cpu-strict | 0 1
number | --poll
number | --prio
word | --numa | distribute isolate numactl
word | LLAMA_ARG_NUMA | distribute isolate numactl
number | -c --ctx-size
number | LLAMA_ARG_CTX_SIZE
number | -b --batch-size
number | LLAMA_ARG_BATCH
number | -ub --ubatch-size
number | LLAMA_ARG_UBATCH
word | -fa --flash-attn | on off auto 1 0 -1 true false enabled disabled
word | LLAMA_ARG_FLASH_ATTN | on off auto 1 0 -1 true false enabled disabled
word | -ctk --cache-type-k | f32 f16 bf16 f8_e4m3 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl
word | LLAMA_ARG_CACHE_TYPE_K | f32 f16 bf16 f8_e4m3 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl
word | -ctv --cache-type-v | f32 f16 bf16 f8_e4m3 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl
word | LLAMA_ARG_CACHE_TYPE_V | f32 f16 bf16 f8_e4m3 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl
none | --swa-full
on-off | LLAMA_ARG_SWA_FULL
number | -ngl --gpu-layers --n-gpu-layers | auto all
number | LLAMA_ARG_N_GPU_LAYERS | auto all
number | -ncmoe --n-cpu-moe
number | LLAMA_ARG_N_CPU_MOE
none | -cmoe --cpu-moe
on-off | LLAMA_ARG_CPU_MOE
text | -ot --override-tensor
text | LLAMA_ARG_OVERRIDE_TENSOR
text | -dev --device
text | LLAMA_ARG_DEVICE
word | -sm --split-mode | none layer row tensor
word | LLAMA_ARG_SPLIT_MODE | none layer row tensor
text | -ts --tensor-split
text | LLAMA_ARG_TENSOR_SPLIT
number | -mg --main-gpu
number | LLAMA_ARG_MAIN_GPU
word | -fit --fit | on off 1 0 true false enabled disabled
word | LLAMA_ARG_FIT | on off 1 0 true false enabled disabled
none | -nkvo --no-kv-offload
none | --no-op-offload
none | --no-host
on-off | LLAMA_ARG_NO_HOST
none | -nr --no-repack
word | -lm --load-mode | auto none mmap mlock mmap+mlock dio
word | LLAMA_ARG_LOAD_MODE | auto none mmap mlock mmap+mlock dio
none | --no-mmap
none | --mlock
on-off | LLAMA_ARG_MLOCK
number | -np --parallel
number | LLAMA_ARG_N_PARALLEL
text | -Cr --cpu-range
text | -Cb --cpu-mask-batch
text | -Crb --cpu-range-batch
number | --cpu-strict-batch
number | --poll-batch
number | --prio-batch
none | -kvo --kv-offload
on-off | LLAMA_ARG_KV_OFFLOAD
none | --op-offload
none | --repack
on-off | LLAMA_ARG_REPACK
none | --mmap
on-off | LLAMA_ARG_MMAP
none | -dio --direct-io
on-off | LLAMA_ARG_DIO
none | -ndio --no-direct-io
word | -lzm --lazy-mode | on auto off
word | LLAMA_ARG_LAZY_MODE | on auto off
none | --check-tensors
number | -ncffn --n-cpu-ffn
number | LLAMA_ARG_N_CPU_FFN
number | --moe-cache-mib
number | LLAMA_ARG_MOE_CACHE_MIB
number | --moe-cache-cpu-share
number | LLAMA_ARG_MOE_CACHE_CPU_SHARE
text | -fitt --fit-target
text | LLAMA_ARG_FIT_TARGET
number | -fitc --fit-ctx
number | LLAMA_ARG_FIT_CTX
number | -dt --defrag-thold
number | LLAMA_ARG_DEFRAG_THOLD
word | --rope-scaling | none linear yarn
word | LLAMA_ARG_ROPE_SCALING_TYPE | none linear yarn
number | --rope-scale
number | LLAMA_ARG_ROPE_SCALE
number | --rope-freq-base
number | LLAMA_ARG_ROPE_FREQ_BASE
number | --rope-freq-scale
number | LLAMA_ARG_ROPE_FREQ_SCALE
number | --yarn-orig-ctx
number | LLAMA_ARG_YARN_ORIG_CTX
number | --yarn-ext-factor
number | LLAMA_ARG_YARN_EXT_FACTOR
number | --yarn-attn-factor
number | LLAMA_ARG_YARN_ATTN_FACTOR
number | --yarn-beta-slow
number | LLAMA_ARG_YARN_BETA_SLOW
number | --yarn-beta-fast
number | LLAMA_ARG_YARN_BETA_FAST
model | -m --model
model | LLAMA_ARG_MODEL
model | --ple --shard
model | LLAMA_ARG_SHARD
model | --lora
model | --lora-scaled
model | --control-vector
model | --control-vector-scaled
programs | ollama ollama-*
subcommand | serve start runner run stop ps list ls show create pull push cp rm launch signin signout login logout help
private | -f --file --format --lib-dir
number | OLLAMA_NEW_ENGINE | true false True False TRUE FALSE on yes
number | OLLAMA_FLASH_ATTENTION | true false True False TRUE FALSE on yes
word | OLLAMA_KV_CACHE_TYPE | f16 q8_0 q4_0 F16 Q8_0 Q4_0
number | OLLAMA_CONTEXT_LENGTH
number | OLLAMA_NUM_PARALLEL
number | OLLAMA_MULTIUSER_CACHE | true false True False TRUE FALSE on yes
number | OLLAMA_MAX_LOADED_MODELS
number | OLLAMA_MAX_QUEUE
text | OLLAMA_KEEP_ALIVE
text | OLLAMA_LOAD_TIMEOUT
number | OLLAMA_GPU_OVERHEAD
number | OLLAMA_SCHED_SPREAD | true false True False TRUE FALSE on yes
text | OLLAMA_LLM_LIBRARY
number | OLLAMA_VULKAN | true false True False TRUE FALSE on yes
number | OLLAMA_IGPU_ENABLE | true false True False TRUE FALSE on yes
model | --model
none | --ollama-engine
none | --mlx-engine
none | --imagegen-engine
text | --keepalive
model | --mmproj
model | --lora
number | --ctx-size
number | --batch-size
number | --threads
number | --parallel
number | --n-gpu-layers
number | --main-gpu
text | --tensor-split
none | --flash-attn
word | --kv-cache-type | f16 q8_0 q4_0
none | --no-mmap
none | --multiuser-cache
programs
programs | sd sd-*
private | -p --prompt -n --negative-prompt -i --init-img --end-img --mask --control-image --control-video -r --ref-image --image -o --output --preview-path --embd-dir --lora-model-dir --hires-upscalers-dir --pm-id-images-dir --pm-id-embed-path --input-id-images-dir -l --listen-ip --serve-html-path
number | SD_VK_DEVICE
number | -t --threads
word | --type | f32 f16 bf16 q4_0 q4_1 q5_0 q5_1 q8_0 q8_1 q2_K q3_K q4_K q5_K q6_K q8_K iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s iq4_nl iq4_xs tq1_0 tq2_0 mxfp4 nvfp4 f64 i8 i16 i32 i64
number | --steps
none | --fa
none | --diffusion-fa
none | --diffusion-conv-direct
none | --vae-conv-direct
none | --vae-tiling
text | --vae-tile-size
text | --vae-relative-tile-size
number | --vae-tile-overlap
model | --tae --taesd
word | --cache-mode | easycache ucache dbcache taylorseer cache-dit spectrum
none | --offload-to-cpu
number | --max-vram
none | --clip-on-cpu
none | --vae-on-cpu
none | --control-net-cpu
none | --mmap
text | --tensor-type-rules
word | --lora-apply-mode | auto immediately at_runtime
text | --cache-option
text | --scm-mask
word | --scm-policy | dynamic static
word | -M --mode | img_gen vid_gen convert upscale metadata txt2img img2img img2vid
number | -H --height
number | -W --width
number | -b --batch-count
number | --video-frames
number | -s --seed
word | --rng | std_default cuda cpu
word | --sampler-rng | std_default cuda cpu
word | --sampling-method | euler euler_a heun dpm2 dpm++2s_a dpm++2m dpm++2mv2 ipndm ipndm_v lcm ddim_trailing tcd res_multistep res_2s er_sde
word | --schedule --scheduler | discrete karras exponential ays gits sgm_uniform simple smoothstep kl_optimal lcm bong_tangent
text | --sigmas
word | --prediction | eps v edm_v sd3_flow flux_flow flux2_flow
number | --cfg-scale
number | --img-cfg-scale
number | --guidance
number | --slg-scale
text | --skip-layers
number | --skip-layer-start
number | --skip-layer-end
number | --eta
number | --flow-shift
number | --timestep-shift
number | --strength
number | --clip-skip
number | --moe-boundary
number | --high-noise-steps
word | --high-noise-sampling-method | euler euler_a heun dpm2 dpm++2s_a dpm++2m dpm++2mv2 ipndm ipndm_v lcm ddim_trailing tcd res_multistep res_2s er_sde
number | --high-noise-cfg-scale
number | --high-noise-img-cfg-scale
number | --high-noise-guidance
number | --high-noise-slg-scale
text | --high-noise-skip-layers
number | --high-noise-skip-layer-start
number | --high-noise-skip-layer-end
number | --high-noise-eta
none | --hires
text | --hires-upscaler
number | --hires-scale
number | --hires-width
number | --hires-height
number | --hires-steps
number | --hires-denoising-strength
number | --hires-upscale-tile-size
number | --upscale-repeats
number | --upscale-tile-size
word | --preview | none proj tae vae
number | --preview-interval
model | -m --model
model | --diffusion-model
model | --high-noise-diffusion-model
model | --vae
model | --clip_l
model | --clip_g
model | --clip_vision
model | --t5xxl
model | --qwen2vl --llm
model | --qwen2vl_vision --llm_vision
model | --control-net
model | --photo-maker
model | --upscale-model
programs
text | OMP_NUM_THREADS
word | OMP_WAIT_POLICY | active passive ACTIVE PASSIVE
text | OMP_PROC_BIND
text | CUDA_VISIBLE_DEVICES
text | HIP_VISIBLE_DEVICES
text | ROCR_VISIBLE_DEVICES
text | GPU_DEVICE_ORDINAL
text | MUSA_VISIBLE_DEVICES
text | ONEAPI_DEVICE_SELECTOR
text | HSA_OVERRIDE_GFX_VERSION
number | HSA_ENABLE_SDMA
number | GPU_MAX_HW_QUEUES
word | CUDA_DEVICE_ORDER | FASTEST_FIRST PCI_BUS_ID
number | CUDA_LAUNCH_BLOCKING
word | CUDA_MODULE_LOADING | LAZY EAGER DEFAULT lazy eager
number | CUDA_DEVICE_MAX_CONNECTIONS
text | CUDA_SCALE_LAUNCH_QUEUES
number | CUDA_CACHE_MAXSIZE
text | OMP_PLACES
number | OMP_THREAD_LIMIT
word | OMP_DYNAMIC | true false TRUE FALSE True False 1 0
text | GOMP_CPU_AFFINITY
text | GOMP_SPINCOUNT
text | KMP_AFFINITY
text | KMP_HW_SUBSET
text | KMP_BLOCKTIME
text | KMP_LIBRARY
number | OPENBLAS_NUM_THREADS
text | MKL_NUM_THREADS
number | BLIS_NUM_THREADS
programs | whisper-*
private | --prompt --grammar --grammar-rule --suppress-regex -f --file -of --output-file -fp --font-path --host --public --request-path --inference-path --tmp-dir -cmd --commands -ctx --context --prompt-file --session -bn --bot-name --person --wake-command -ho --heard-ok --speak -sf --speak-file
number | -t --threads
number | -p --processors
number | -bs --beam-size
number | -bo --best-of
number | -ac --audio-ctx
none | -nf --no-fallback
none | -fa --flash-attn
none | -nfa --no-flash-attn
none | -ng --no-gpu
number | -dev --device
number | WHISPER_ARG_DEVICE
none | --vad
model | -m -mw --model-whisper --model
number | -ot --offset-t
number | -on --offset-n
number | -d --duration
number | -mc --max-context
number | -mt --max-tokens
text | -l --language
none | -tr --translate
none | -nt --no-timestamps
text | -dtw --dtw
number | -tp --temperature
number | -tpi --temperature-inc
number | -et --entropy-thold
number | -lpt --logprob-thold
number | -nth --no-speech-thold
text | -oved --ov-e-device
number | --step
number | --length
number | --keep
number | --what
model | -vm --vad-model
number | -vt --vad-threshold
number | -vspd --vad-min-speech-duration-ms
number | -vsd --vad-min-silence-duration-ms
number | -vmsd --vad-max-speech-duration-s
number | --vad-speech-pad-ms
number | -vo --vad-samples-overlap
)table"
