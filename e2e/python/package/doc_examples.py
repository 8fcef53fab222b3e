"""Runs the examples in the docstrings of the installed PySpark, and prints what became of each docstring.

python -m package.doc_examples [WORD ...]       # only those whose names have one of the words
"""

import doctest
import importlib
import json
import os
import re
import sys
import tempfile
import time
import warnings

import alluvium

MODULES = ("functions.builtin", "column", "window", "dataframe", "group", "pandas.group_ops", "pandas.map_ops")
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.IGNORE_EXCEPTION_DETAIL


class Checker(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        # Every column is reported as nullable, which the manual says.
        nullable = r"(nullable|[cC]ontainsNull) = (true|false)|, (True|False)\)"
        want, got = (re.sub(nullable, "", text) for text in (want, got))
        if super().check_output(want, got, optionflags):
            return True
        # The last digits of a sum follow the order of its terms, and without a sort the order of rows is open.
        order = sorted if not re.search(r"sort|orderBy", self.source) else list
        wanted, given = order(cells(want)), order(cells(got))
        return wanted == given or super().check_output(str(wanted), str(given), optionflags)


def cells(table):
    rounded = re.sub(r"\d+\.\d{13,}", lambda number: str(round(float(number[0]), 12)), table)
    return [[cell.strip() for cell in line.split("|")] for line in rounded.strip().split("\n") if line[:2] != "+-"]


class Runner(doctest.DocTestRunner):
    """An example that follows a refused one may only lack what that would have made."""

    def report_start(self, out, test, example):
        self._checker.source = example.source

    def report_failure(self, out, test, example, got):
        if "refused" not in self.outcomes:
            self.outcomes.setdefault("other", f"{example.source}wanted:\n{example.want}got:\n{got}")

    def report_unexpected_exception(self, out, test, example, exc_info):
        self.outcomes.setdefault("refused", f"{example.source}{exc_info[0].__name__}: {exc_info[1]}")


def main():
    warnings.simplefilter("ignore")
    os.environ["TZ"] = "UTC"
    time.tzset()
    os.chdir(tempfile.mkdtemp())
    alluvium.spark()
    runner = Runner(Checker(), verbose=False, optionflags=FLAGS)
    for module in (importlib.import_module(f"pyspark.sql.{name}") for name in MODULES):
        for test in doctest.DocTestFinder().find(module):
            name = test.name.removeprefix("pyspark.sql.").removeprefix("functions.builtin.").split(".", 1)[-1]
            is_wanted = not sys.argv[1:] or any(word in name for word in sys.argv[1:])
            if is_wanted and any(not example.options.get(doctest.SKIP) for example in test.examples):
                # The examples were printed by a Spark in ANSI mode.
                test.globs["spark"] = alluvium.spark(configuration={"spark.sql.ansi.enabled": True})
                runner.outcomes = {}
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always")
                    runner.run(test)
                outcome = next((kind for kind in ("other", "refused") if kind in runner.outcomes), "right")
                if outcome == "other" and any(name in str(each.message) for each in caught):
                    outcome = "warned"
                print(json.dumps([name, outcome, runner.outcomes.get(outcome, "")]), flush=True)


if __name__ == "__main__":
    main()
