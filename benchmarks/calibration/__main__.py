"""`python -m benchmarks.calibration`: run the long simulations, and print Markdown tables."""

import argparse
import importlib
import pkgutil

from benchmarks import calibration
from benchmarks.markdown import heading, row


def main():
    topics = [m.name for m in pkgutil.iter_modules(calibration.__path__) if m.name[0] != "_"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(topics)}; all by default")
    parser.add_argument("--repeats", type=int, help="in place of each topic's own number")
    parser.add_argument("--jobs", type=int, default=-1, help="workers; every core by default")
    options = parser.parse_args()
    for topic in options.topics or topics:
        module = importlib.import_module(f"{calibration.__name__}.{topic}")
        for table in module.run(options.repeats, options.jobs):
            shown = table.formatted()
            print(f"\n### {table.title}\n\n{table.note}")
            heading(*shown.columns)
            for cells in shown.itertuples(index=False):
                row(*cells)


if __name__ == "__main__":
    main()
