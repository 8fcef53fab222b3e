"""The bridge and the workers do without pandas until a function needs it, and give the same values."""

import pyarrow as pa
import pytest
from alluvium.worker import plain


def test_pandas_is_loaded_when_it_is_first_used(project):
    project.python("""
        import sys
        import pandas as pd
        loaded = udf(lambda n: None if n else str("pandas.core" in __import__("sys").modules))
        assert "pandas.core" not in sys.modules
        from pandas.api.types import is_list_like
        frame = pd.DataFrame({"at": pd.to_datetime(["2024-01-01"]), "is_list": [is_list_like([])]})
        dlt.table(lambda: spark.range(2).select(loaded("id").alias("loaded")), name="loaded")
        dlt.table(lambda: spark.createDataFrame(frame).select(year("at").alias("y"), "is_list"), name="made")
    """)
    project.update()
    assert project.tables("loaded", "made") == [[("False",), (None,)], [(2024, True)]]


def test_a_function_takes_pandas_with_it(project):
    project.python("""
        import pandas as pd
        modules = [pd]
        held, named = udf(lambda n: str(modules[0].isna(n))), udf(lambda n: str(pd.isna(n)))
        dlt.table(lambda: spark.range(1).select(held("id").alias("a")).withColumn("b", named("a")), name="t")
    """)
    project.update()
    assert project.tables("t") == [[("False", "False")]]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (pa.string(), ["a", "", "bc"]),
        (pa.string(), ["é", "\0", "😀x"]),
        (pa.bool_(), [True, False] * 5),
        (pa.int8(), [-128, 127]),
        (pa.int64(), [-(2**63), 2**63 - 1]),
        (pa.float32(), [0.1, 1, float("inf")]),
        (pa.float64(), [0.1, -2]),
    ],
)
def test_plain_values_become_the_same_array(kind, values):
    for each in (values, [None, *values, None], [None], []):
        built = plain.built(each, kind)
        built.validate(full=True)
        assert built == pa.array(each, kind)


@pytest.mark.parametrize(
    ("kind", "value"), [(pa.string(), 1), (pa.string(), "\ud800"), (pa.bool_(), 2), (pa.int8(), 128), (pa.int64(), 1.5)]
)
def test_other_values_are_left_to_arrow(kind, value):
    assert [plain.built(each, kind) for each in ([value], [None, value])] == [None, None]
