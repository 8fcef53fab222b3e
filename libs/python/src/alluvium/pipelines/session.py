"""The `spark` that a program is given: Apache's session, with this process in the place of its server."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
import pyspark
from pyspark.sql.connect import session
from pyspark.sql.connect.client import ChannelBuilder, SparkConnectClient
from pyspark.storagelevel import StorageLevel

from . import plans, rows, settings, types, udfs
from .catalog import Catalog
from .context import current
from .problems import AnalysisException, Refusal

# By their names in a plan. Each may give an answer. Those that write are added by `modules.py`.
COMMANDS: dict[str, Callable[[Any], Any]] = {"register_function": udfs.register}


def _create_view(command: Any) -> None:
    name = "global_temp." * command.is_global + command.name.lower()
    views = current().shared_views if command.is_global else current().views
    if name in views and not command.replace:
        raise AnalysisException(f"there is already a temporary view `{command.name}`")
    views[name] = plans.input_of(command.input)


def _register_source(command: Any) -> None:
    current().sources[command.name.lower()] = plans.take(command.python_data_source.command)


def _run_sql(command: Any) -> None:
    plans.input_of(command.input)


COMMANDS |= {"create_dataframe_view": _create_view, "register_data_source": _register_source, "sql_command": _run_sql}


class _NoChannel:
    """The client's stubs are made, and never called."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *arguments, **named: None


class _Nowhere(ChannelBuilder):
    def toChannel(self) -> Any:
        return _NoChannel()


class _Client(SparkConnectClient):
    def _set_relation_in_plan(self, plan: Any, relation: Any) -> None:
        plan.root.CopyFrom(relation)

    def _set_command_in_plan(self, plan: Any, command: Any) -> None:
        plan.command.CopyFrom(command)

    def _on_exit(self) -> None:
        """There is no server to tell."""

    def config(self, operation: Any) -> Any:
        return settings.answer(operation)

    def _execute(self, req: Any) -> None:
        list(self._execute_and_fetch_as_iterator(req, {}))

    def _execute_and_fetch_as_iterator(self, req: Any, observations: Any, progress: Any = None) -> Iterator[Any]:
        if observations:
            raise Refusal("an Observation", "compute the metrics with agg()")
        if req.plan.HasField("root"):
            table, schema = rows.fetch(plans.input_of(req.plan.root))
            yield schema
            yield from table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
            return
        kind = req.plan.command.WhichOneof("command_type")
        if kind not in COMMANDS:
            raise Refusal(f"`{kind}`")
        if (answer := COMMANDS[kind](getattr(req.plan.command, kind))) is not None:
            yield {f"{kind}_result": answer}

    def _analyze(self, method: str, **kwargs: Any) -> Any:
        match method:
            case "schema":
                return SimpleNamespace(schema=plans.input_of(kwargs["plan"].root).schema())
            case "is_streaming":
                return SimpleNamespace(is_streaming=plans.input_of(kwargs["plan"].root).step.streaming)
            case "explain":
                return SimpleNamespace(explain_string=plans.input_of(kwargs["plan"].root).step.text())
            case "ddl_parse":
                return SimpleNamespace(parsed=types.parse(kwargs["ddl_string"]))
            case "json_to_ddl":
                return SimpleNamespace(ddl_string=types.columns(types.of_json(kwargs["json_string"])))
            case "spark_version":
                return SimpleNamespace(spark_version=pyspark.__version__)
            case "persist" | "unpersist" | "get_storage_level":
                return SimpleNamespace(storage_level=StorageLevel.NONE)
        raise Refusal(f"`{method}`", "it describes how Spark runs a query")

    def add_artifacts(self, *paths: str, **kinds: bool) -> None:
        raise Refusal("`addArtifacts`", "import the module, and it is sent with the functions that use it")


class Partial:
    """Has only a part of what its namesake in Spark has."""

    def __init__(self, name: str, **members: Any) -> None:
        vars(self).update(members, _name=name)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        raise Refusal(f"`{self._name}`")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Refusal(f"`{self._name}.{name}`", "use DataFrames")


def _nothing(*arguments: Any, **named: Any) -> None:
    pass


CONTEXT = Partial(
    "sparkContext",
    broadcast=lambda value: SimpleNamespace(value=value, unpersist=_nothing),
    setLogLevel=_nothing,
    setJobDescription=_nothing,
    setLocalProperty=_nothing,
    defaultParallelism=1,
)


class SparkSession(session.SparkSession):
    catalog: Any = Catalog()
    sparkContext = CONTEXT

    def __init__(self) -> None:
        self._client = _Client(_Nowhere())
        self._session_id = self._client._session_id

    def stop(self) -> None:
        for query in self.streams.active if current().client else []:
            query.stop()

    def __del__(self) -> None:
        pass
