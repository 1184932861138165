"""Decodes with ik_llama.cpp through ctypes and saves the sequence, then prints any function that is hooked.

usage: drive_ik.py MODEL LIBLLAMA LIBIMPORT_SLOTS
"""

import ctypes
import hashlib
import sys


class Parameters(ctypes.Structure):
    _fields_ = [("words", ctypes.c_uint64 * 128)]  # more than either kind has


class Batch(ctypes.Structure):
    _fields_ = [("tokens", ctypes.c_int32), ("arrays", ctypes.c_void_p * 6), ("positions", ctypes.c_int32 * 3)]


llama, slots = ctypes.CDLL(sys.argv[2]), ctypes.CDLL(sys.argv[3])


def call(name, result, *arguments):
    function = getattr(llama, name)
    function.restype = result
    value = function(*arguments)
    slots.print_if_hooked(name.encode(), function)
    return ctypes.c_void_p(value) if result is ctypes.c_void_p else value


call("llama_backend_init", None)
settings = call("llama_model_default_params", Parameters)
model = call("llama_model_load_from_file", ctypes.c_void_p, sys.argv[1].encode(), settings)
context = call("llama_init_from_model", ctypes.c_void_p, model, call("llama_context_default_params", Parameters))
call("llama_set_n_threads", None, context, 1, 1)
tokens = (ctypes.c_int32 * 4)(1, 300, 400, 500)
assert call("llama_decode", ctypes.c_int32, context, call("llama_batch_get_one", Batch, tokens, 4, 0, 0)) == 0
print("logits", call("llama_get_logits_ith", ctypes.POINTER(ctypes.c_float), context, -1)[:4], flush=True)
state = ctypes.create_string_buffer(1 << 20)
for flags in (1, 0):
    size = call("llama_state_seq_get_data", ctypes.c_size_t, context, state, ctypes.c_size_t(len(state)), 0, flags)
    print("state", size, hashlib.sha256(state[:size]).hexdigest(), flush=True)
slots.print_hooked_imports()
