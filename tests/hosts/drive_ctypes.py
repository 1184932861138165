"""Decodes with each given build of llama.cpp through ctypes, as bindings do: opened late, privately, and by name.

usage: drive_ctypes.py MODEL LIBRARY_FOLDER...
The nth build decodes 3 * n tokens.
"""

import ctypes
import sys


class Parameters(ctypes.Structure):
    _fields_ = [("words", ctypes.c_uint64 * 64)]  # more than either kind has


class Batch(ctypes.Structure):
    _fields_ = [("tokens", ctypes.c_int32), ("pointers", ctypes.c_void_p * 6)]


def call(library, name, result, *arguments):
    function = getattr(library, name)
    function.restype = result
    value = function(*arguments)
    return ctypes.c_void_p(value) if result is ctypes.c_void_p else value


for number, folder in enumerate(sys.argv[2:], 1):
    llama = ctypes.CDLL(f"{folder}/libllama.so")
    llama.llama_backend_init()
    settings = call(llama, "llama_model_default_params", Parameters)
    model = call(llama, "llama_model_load_from_file", ctypes.c_void_p, sys.argv[1].encode(), settings)
    settings = call(llama, "llama_context_default_params", Parameters)
    context = call(llama, "llama_init_from_model", ctypes.c_void_p, model, settings)
    llama.llama_set_n_threads(context, 1, 1)
    for token in map(ctypes.c_int32, range(3 * number)):
        assert llama.llama_decode(context, call(llama, "llama_batch_get_one", Batch, ctypes.byref(token), 1)) == 0
    print(call(llama, "llama_get_logits", ctypes.POINTER(ctypes.c_float), context)[:4])
