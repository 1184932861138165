"""opscope from Python: read a capture's tables, compare runs, and record this process.

    import opscope

    with opscope.record() as run:
        llm("Once upon a time", max_tokens=64)
    run.table("rows").to_pandas()

Every figure comes from the `opscope` command that was installed with this package.
"""

from opscope._command import Error
from opscope._parquet import to_parquet
from opscope._recording import phase, record
from opscope._results import Diff, Run, diff, open
from opscope._table import Table

__all__ = ["Diff", "Error", "Run", "Table", "diff", "open", "phase", "record", "to_parquet"]
