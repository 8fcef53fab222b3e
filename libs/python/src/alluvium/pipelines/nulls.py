"""`DataFrame.na`. As in Spark, NaN counts as missing, and a value only goes into columns of its own kind."""

from typing import TYPE_CHECKING, Any

from . import text, types
from .column import Column, col, names_of
from .expressions import (
    literal,
    reference,
    render,
    template,
)
from .layout import Field
from .problems import AnalysisException
from .text import quote

if TYPE_CHECKING:
    from .frame import DataFrame


class DataFrameNaFunctions:
    def __init__(self, df: "DataFrame") -> None:
        self._df = df

    def drop(self, how: str = "any", thresh: int | None = None, subset: Any = None) -> "DataFrame":
        if how not in ("any", "all"):
            raise AnalysisException(f"`how` must be 'any' or 'all', and is {how!r}")
        chosen = [col(name) for name in names_of(subset)] if subset is not None else self._each()
        # Spark takes NaN for missing too. Only a float has this text, or a string, which the second term tells apart.
        is_present = "({0} IS NOT NULL AND NOT (typeof({0}) IN ('double', 'float') AND CAST({0} AS STRING) = 'NaN'))"
        present = [is_present.format(render(self._df._resolve(column.expression))) for column in chosen]
        if thresh is not None:
            condition = f"{' + '.join(f'CAST({term} AS INT)' for term in present) or 0} >= {int(thresh)}"
        else:
            condition = (" AND " if how == "any" else " OR ").join(present) or "TRUE"
        return self._df.filter(Column(template(condition)))

    def _each(self) -> list[Column]:
        return [Column(template(quote(field.stored))) for field in self._df._layout().all()]

    def _typed_fields(self, subset: Any) -> list[tuple[Field, Any]]:
        layout = self._df._layout()
        pairs = list(zip(layout.all(), (field.dataType for field in self._df.schema), strict=True))
        if subset is None:
            return pairs
        chosen = []
        for name in names_of(subset):
            found = layout.find(reference(text.split_name(name)), frozenset())[0] or layout.called(name)
            if not found:
                raise AnalysisException(
                    f"there is no column `{name}`", f"the columns are {', '.join(self._df.columns)}"
                )
            chosen += found
        return [pair for pair in pairs if pair[0] in chosen]

    def _recomputed(self, values: dict[Field, str]) -> "DataFrame":
        changed: dict[str, str | None] = {f.stored: f"{sql} AS {quote(f.stored)}" for f, sql in values.items()}
        return self._df._edited(changed, [], list(self._df._layout().fields)) if changed else self._df

    def fill(self, value: Any, subset: Any = None) -> "DataFrame":
        filled = {}
        for names, filler in value.items() if isinstance(value, dict) else [(subset, value)]:
            for field, data_type in self._typed_fields(names):
                if isinstance(value, dict) or suits(filler, data_type):
                    own = quote(field.stored)
                    own = f"nanvl({own}, NULL)" if isinstance(data_type, types.FloatType | types.DoubleType) else own
                    kind = types.ddl(data_type)
                    filled[field] = f"CAST(coalesce({own}, CAST({render(literal(filler))} AS {kind})) AS {kind})"
        return self._recomputed(filled)

    def replace(self, to_replace: Any, value: Any = None, subset: Any = None) -> "DataFrame":
        if isinstance(to_replace, dict):
            pairs = list(to_replace.items())
        else:
            old = to_replace if isinstance(to_replace, list | tuple) else [to_replace]
            pairs = list(zip(old, value if isinstance(value, list | tuple) else [value] * len(old), strict=True))
        replaced = {}
        for field, data_type in self._typed_fields(subset):
            own, kind = quote(field.stored), types.ddl(data_type)
            cases = [
                f"WHEN {own} = {render(literal(old))} THEN CAST({render(literal(new))} AS {kind})"
                for old, new in pairs
                if suits(old, data_type)
            ]
            if cases:
                replaced[field] = f"CASE {' '.join(cases)} ELSE {own} END"
        return self._recomputed(replaced)


def suits(value: Any, data_type: Any) -> bool:
    if isinstance(value, bool):
        return isinstance(data_type, types.BooleanType)
    return isinstance(data_type, types.StringType if isinstance(value, str) else types.NumericType)
