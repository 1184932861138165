"""python -m opscope parquet CAPTURES… -o FOLDER"""

import argparse
import importlib.util
import sys

from opscope import Error, to_parquet


def main() -> int:
    parser = argparse.ArgumentParser("python -m opscope", description="All other commands are those of `opscope`.")
    parquet = parser.add_subparsers(required=True, dest="command").add_parser(
        "parquet", help="write the ops, requests and phases of captures as Parquet"
    )
    parquet.add_argument("captures", nargs="+", help="files that `opscope report` reads, or folders of captures")
    parquet.add_argument("-o", "--output", required=True, metavar="FOLDER", help="gets a folder for each table")
    arguments = parser.parse_args()
    try:
        if importlib.util.find_spec("pyarrow") is None:
            raise Error("Parquet is written by pyarrow; install that with `pip install pyarrow`")
        count = len(set(to_parquet(arguments.captures, arguments.output)))
    except (Error, OSError) as error:
        print(f"opscope: {error}", file=sys.stderr)
        return 2
    print(f"opscope: wrote {count} run{'s' * (count != 1)} to {arguments.output}", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
