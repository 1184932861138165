"""The rows of one table."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas
    import pyarrow

SHOWN_ROWS = 30


class Table(list[dict[str, Any]]):
    """A list of rows, each a dict with the keys of the JSON report. Times are nanoseconds, and unknown is None."""

    @property
    def columns(self) -> list[str]:
        return list(self[0]) if self else []

    def to_arrow(self) -> pyarrow.Table:
        """Needs pyarrow."""
        import pyarrow

        return pyarrow.Table.from_pylist(self)

    def to_pandas(self) -> pandas.DataFrame:
        """Needs pandas."""
        import pandas

        return pandas.DataFrame(list(self))

    def _repr_html_(self) -> str:
        def line(tag: str, values: list[Any]) -> str:
            texts = ("" if it is None else f"{it:.4g}" if isinstance(it, float) else str(it) for it in values)
            return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

        body = "".join(line("td", list(row.values())) for row in self[:SHOWN_ROWS])
        more = f"<p>The first {SHOWN_ROWS} of {len(self)} rows</p>" if len(self) > SHOWN_ROWS else ""
        return f"<table><thead>{line('th', self.columns)}</thead><tbody>{body}</tbody></table>{more}"
