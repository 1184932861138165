"""Writes synthetic event files in tensor-profiler's format."""

from contextlib import contextmanager
from pathlib import Path

HEADER = "timestamp_ns,pid,thread,type,id,parent,operation,dtype,bytes,ops,name"
DTYPES = ["INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64", "REAL32", "REAL64", "UNKNOWN"]
FUSION = 0xF0000000


class Events:
    def __init__(self):
        self.now = 86_400_000_000_123
        self.thread = 140_000_000_000_001
        self.rows = []

    def add(self, kind, name="", dtype="UNKNOWN", *, id=0, parent=0, operation=0, bytes=0, ops=0):
        self.rows.append(
            (self.now, 4321, self.thread, kind, id, parent, operation, DTYPES.index(dtype), bytes, ops, name)
        )

    @contextmanager
    def around(self, kind, name, ns, dtype="UNKNOWN", *, bytes=0, **fields):
        """What is added within starts at the scope's begin."""
        end = self.now + ns
        self.add(f"{kind}_BEGIN", name, dtype, **fields)
        yield
        assert self.now <= end, name
        self.now = end
        self.add(f"{kind}_END", name, dtype, bytes=bytes, **fields)

    def scope(self, *arguments, **fields):
        with self.around(*arguments, **fields):
            pass

    def node(self, id, dtype, *parents):
        self.add("NODE_ALLOC", "ALLOC", dtype, id=id, bytes=64)
        for parent in parents:
            self.add("EDGE", "dependency", dtype, id=id, parent=parent)

    @contextmanager
    def kernel(self, name, ns, dtype, *, node=None, operation, bytes, ops):
        """Every output has the same address."""
        output = 0x7F00_0000_1000 if node else 0x7F00_0000_2000
        if node:
            self.add("NODE_BEGIN", id=node)
            self.add("NODE_PHYSICAL", id=output, parent=node)
        self.add("OP_METADATA", id=output, parent=int(ops is not None), operation=operation, bytes=bytes, ops=ops or 0)
        with self.around("KERNEL", name, ns, dtype, id=output, operation=operation, bytes=bytes):
            yield
        if node:
            self.add("NODE_END", id=node)

    def text(self):
        return "".join(f"{line}\n" for line in [HEADER, *(",".join(map(str, row)) for row in self.rows)])

    def save(self, path="events.csv"):
        Path(path).write_text(self.text())
        return path
