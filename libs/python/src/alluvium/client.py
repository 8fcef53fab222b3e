"""The client of a running `alluvium serve`."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar
from warnings import warn

import pyarrow as pa

from . import flight_sql, project, pushing, testing
from .connection import Connection, Endpoint
from .errors import AlluviumError, UpdateFailedError, from_problem
from .results import (
    Deployment,
    Diff,
    Event,
    PastDeployment,
    Pipeline,
    Preview,
    Receipt,
    Rollback,
    TableDiff,
    TablePlan,
    Update,
    Validation,
    Verdict,
    time_of,
)
from .translating import translate
from .v1 import catalog_pb2 as wire
from .v1.pipeline_pb2 import Definition, SourceFile

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")
Settings = Mapping[str, object]

_MAX_ROWS = 100_000


class Client:
    """Talks to a catalog over gRPC and Arrow Flight. Threads may share one.

    `server` is an address such as "http://127.0.0.1:7410", or several, which are tried in turn. Arguments that are left
    out come from ALLUVIUM_SERVER, ALLUVIUM_TOKEN or ALLUVIUM_TOKEN_FILE, ALLUVIUM_TLS_CA and ALLUVIUM_TLS_NAME.
    With no token, it uses the one that this user's own `alluvium serve` on loopback has made.
    A server that is away or busy is tried again for `retry_seconds`. Every failure is an `AlluviumError`.
    """

    def __init__(
        self,
        server: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        tls_name: str | None = None,
        retry_seconds: float = 30,
    ) -> None:
        self._connection = Connection(server, token, tls_ca, tls_name, retry_seconds)
        self._anonymous = pushing.Anonymous()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def _at_most_once(self, call: Callable[[Endpoint], T]) -> T:
        """Finds a catalog that answers, and then makes a call that must not be repeated."""
        self._connection.retrying(
            lambda at: at.catalog.DescribeCluster(wire.DescribeClusterRequest(), metadata=at.metadata)
        )
        return self._connection.once(call)

    # Pipelines

    def deploy(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        configuration: Settings | None = None,
        mounts: Mapping[str, str | os.PathLike[str]] | None = None,
        replace: bool = False,
    ) -> Deployment:
        """Stores a pipeline: a .sql or .py file, a folder of them, or a project file. Its Python runs here.

        It takes the place of another project's pipeline of the same name only with `replace`.
        """
        return self._deploy(*self._load(path, name, configuration, mounts), replace)

    def deploy_sql(
        self,
        name: str,
        sql: str,
        *,
        configuration: Settings | None = None,
        mounts: Mapping[str, str | os.PathLike[str]] | None = None,
        replace: bool = False,
    ) -> Deployment:
        """Stores a pipeline that is given as text. Its relative paths start at the working directory."""
        definition = Definition(name=name, files=[SourceFile(path=f"{name}.sql", text=sql)], base_path=str(Path.cwd()))
        return self._deploy(_configured(definition, configuration, mounts), [], replace)

    def plan(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        configuration: Settings | None = None,
        mounts: Mapping[str, str | os.PathLike[str]] | None = None,
    ) -> list[TablePlan]:
        """Checks a pipeline and says what a run would do to each table. It stores nothing."""
        found = self.validate(path, name=name, configuration=configuration, mounts=mounts)
        if found.problems:
            raise found.problems[0]
        return found.tables

    def validate(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        configuration: Settings | None = None,
        mounts: Mapping[str, str | os.PathLike[str]] | None = None,
    ) -> Validation:
        """Gives all of a pipeline's mistakes, where `plan` raises the first, and the tables that it could not check."""
        try:
            definition, warnings = self._load(path, name, configuration, mounts)
        except AlluviumError as error:
            # Python ends at its first mistake. An error with no place, such as a missing file, is the caller's.
            if error.kind != "invalid" or not error.location:
                raise
            return Validation([error], [], [])
        request = wire.CheckPipelineRequest(definition=definition, thorough=True)
        answer = self._connection.retrying(lambda at: at.catalog.CheckPipeline(request, metadata=at.metadata))
        problems, tables = list(map(from_problem, answer.problems)), list(map(TablePlan.of, answer.tables))
        return Validation(problems, tables, [*warnings, *answer.warnings])

    def preview(
        self,
        path: str | os.PathLike[str],
        table: str,
        *,
        limit: int = 20,
        name: str | None = None,
        configuration: Settings | None = None,
        mounts: Mapping[str, str | os.PathLike[str]] | None = None,
    ) -> Preview:
        """The first rows that a table or view of the pipeline would have. It stores nothing."""
        if not 0 < limit <= _MAX_ROWS:
            raise AlluviumError("invalid", f"`limit` must be from 1 to {_MAX_ROWS}")
        definition, warnings = self._load(path, name, configuration, mounts)
        request = wire.PreviewTableRequest(definition=definition, table=table, max_rows=limit)
        answer = self._connection.retrying(lambda at: at.catalog.PreviewTable(request, metadata=at.metadata))
        return Preview.of(answer.result, warnings)

    def diff(
        self,
        path: str | os.PathLike[str],
        *,
        full_refresh: Sequence[str] = (),
        full_refresh_all: bool = False,
        allow_data_loss: bool = False,
        name: str | None = None,
        configuration: Settings | None = None,
        mounts: Mapping[str, str | os.PathLike[str]] | None = None,
    ) -> Diff:
        """How a run of the pipeline would change each table's columns and rows. It stores nothing."""
        definition, warnings = self._load(path, name, configuration, mounts)
        request = wire.DiffPipelineRequest(
            definition=definition,
            full_refresh=_listed(full_refresh),
            full_refresh_all=full_refresh_all,
            allow_data_loss=allow_data_loss,
        )
        answer = self._connection.retrying(lambda at: at.catalog.DiffPipeline(request, metadata=at.metadata))
        return Diff({table.name: TableDiff.of(table) for table in answer.tables}, [*warnings, *answer.warnings])

    def test(
        self,
        path: str | os.PathLike[str],
        *,
        tests: str | os.PathLike[str] | None = None,
        only: str = "",
        name: str | None = None,
        configuration: Settings | None = None,
        mounts: Mapping[str, str | os.PathLike[str]] | None = None,
    ) -> list[Verdict]:
        """Runs unit tests on the server: a file or a folder of them, or each *.test.yml beside or below the pipeline.

        A test that fails raises nothing, and has a `failure`. It is an error if there is no test to run.
        """
        definition = self._load(path, name, configuration, mounts)[0]
        request = wire.TestPipelineRequest(definition=definition, files=testing.files(path, tests), only=only)
        answer = self._connection.retrying(lambda at: at.catalog.TestPipeline(request, metadata=at.metadata))
        if not answer.results:
            raise AlluviumError("invalid", f"no test has `{only}` in its name" if only else "the files have no tests")
        return list(map(Verdict.of, answer.results))

    def _load(
        self,
        path: str | os.PathLike[str],
        name: str | None,
        configuration: Settings | None,
        mounts: Mapping[str, str | os.PathLike[str]] | None,
    ) -> tuple[Definition, list[str]]:
        definition, python = project.read(Path(path))
        definition.name = name or definition.name
        _configured(definition, configuration, mounts)
        return definition, translate(self._connection, definition, python) if python else []

    def _deploy(self, definition: Definition, warnings: list[str], replace: bool) -> Deployment:
        request = wire.DeployRequest(definition=definition, replace=replace)
        answer = self._connection.retrying(lambda at: at.catalog.Deploy(request, metadata=at.metadata))
        return Deployment(definition.name, [*warnings, *answer.warnings], answer.update_id or None)

    def deployments(self, pipeline: str) -> list[PastDeployment]:
        """The last 20, newest first. The first is in force."""
        request = wire.ListDeploymentsRequest(pipeline=pipeline)
        answer = self._connection.retrying(lambda at: at.catalog.ListDeployments(request, metadata=at.metadata))
        return [PastDeployment(each.number, time_of(each.timestamp), each.summary) for each in answer.deployments]

    def rollback(self, pipeline: str, number: int | None = None) -> Rollback:
        """Deploys an earlier definition again, by default the one before the present. The tables keep their rows."""
        if number is not None and not 0 < number < 2**32:
            raise AlluviumError("invalid", f"{number} is not a deployment's number", "`deployments` lists them")
        request = wire.RollBackRequest(pipeline=pipeline, number=number)
        answer = self._at_most_once(lambda at: at.catalog.RollBack(request, metadata=at.metadata))
        return Rollback(answer.number, list(answer.deployed.warnings), answer.deployed.update_id or None)

    def pipelines(self) -> list[Pipeline]:
        request = wire.ListPipelinesRequest()
        answer = self._connection.retrying(lambda at: at.catalog.ListPipelines(request, metadata=at.metadata))
        return [Pipeline.of(summary) for summary in answer.pipelines]

    def delete(self, pipeline: str) -> list[str]:
        """Stops a pipeline and forgets it. Its tables stay. Returns warnings about what it has left in databases."""
        request = wire.DeletePipelineRequest(pipeline=pipeline)
        return list(self._at_most_once(lambda at: at.catalog.DeletePipeline(request, metadata=at.metadata)).warnings)

    def schedule(self, pipeline: str, cron: str | None, *, time_zone: str = "") -> datetime | None:
        """Sets the times of a pipeline's updates and returns the next, or with None removes them."""
        schedule = None if cron is None else wire.Schedule(cron=cron, time_zone=time_zone)
        request = wire.SetScheduleRequest(pipeline=pipeline, schedule=schedule)
        answer = self._connection.retrying(lambda at: at.catalog.SetSchedule(request, metadata=at.metadata))
        return time_of(answer.next_run)

    # Updates

    def start(
        self,
        pipeline: str,
        *,
        continuous: bool = False,
        once: bool = False,
        refresh: Sequence[str] = (),
        full_refresh: Sequence[str] = (),
        full_refresh_all: bool = False,
        allow_data_loss: bool = False,
        configuration: Settings | None = None,
    ) -> str:
        """Starts an update and returns its id. The arguments are the flags of `alluvium start`.

        `configuration` is its `--set`: parameters for this update alone. An unused one gives a `UserWarning`.
        """
        if continuous and once:
            raise AlluviumError("invalid", "an update cannot be both continuous and once")
        request = wire.StartUpdateRequest(
            pipeline=pipeline,
            trigger=wire.TRIGGER_CONTINUOUS
            if continuous
            else wire.TRIGGER_ONCE
            if once
            else wire.TRIGGER_AVAILABLE_NOW,
            refresh=_listed(refresh),
            full_refresh=_listed(full_refresh),
            full_refresh_all=full_refresh_all,
            allow_data_loss=allow_data_loss,
            configuration=_texts(configuration),
        )
        answer = self._at_most_once(lambda at: at.catalog.StartUpdate(request, metadata=at.metadata))
        for warning in answer.warnings:
            warn(warning, stacklevel=2)
        return answer.update_id

    def run(
        self,
        pipeline: str,
        *,
        once: bool = False,
        refresh: Sequence[str] = (),
        full_refresh: Sequence[str] = (),
        full_refresh_all: bool = False,
        allow_data_loss: bool = False,
        configuration: Settings | None = None,
    ) -> Update:
        """Processes what has arrived and returns the outcome. Raises `UpdateFailedError` unless all was done."""
        self.start(
            pipeline,
            once=once,
            refresh=refresh,
            full_refresh=full_refresh,
            full_refresh_all=full_refresh_all,
            allow_data_loss=allow_data_loss,
            configuration=configuration,
        )
        update = self.wait(pipeline)
        if update.state in ("failed", "stopped"):
            raise UpdateFailedError(update)
        return update

    def stop(self, pipeline: str) -> None:
        request = wire.StopUpdateRequest(pipeline=pipeline)
        self._connection.retrying(lambda at: at.catalog.StopUpdate(request, metadata=at.metadata))

    def status(self, pipeline: str) -> Update:
        """The pipeline's latest update, as it stands now."""
        updates = self.watch(pipeline)
        try:
            return next(updates)
        finally:
            updates.close()

    def wait(self, pipeline: str) -> Update:
        """The pipeline's latest update, once it has ended in whichever way."""
        updates = self.watch(pipeline)
        last = next(updates)
        for update in updates:
            last = update
        return last

    def watch(self, pipeline: str) -> Generator[Update, None, None]:
        """The pipeline's latest update, now and after each change, until it ends."""
        request = wire.WatchUpdateRequest(pipeline=pipeline)
        warnings: list[str] = []
        for progress in self._follow(lambda at: at.catalog.WatchUpdate(request, metadata=at.metadata)):
            update = Update.of(progress, warnings)
            warnings = update.warnings
            yield update

    def events(
        self, pipeline: str | None = None, *, after: int = 0, last: int = 0, follow: bool = False
    ) -> Generator[Event, None, None]:
        """Events, oldest first: those `after` a position, or the `last` so many. With `follow` it waits for more."""
        request = wire.WatchEventsRequest(pipeline=pipeline, after=after, last=last, follow=follow)
        for answer in self._follow(lambda at: at.catalog.WatchEvents(request, metadata=at.metadata)):
            request.after, request.last = answer.events[-1].position, 0
            yield from map(Event.of, answer.events)

    def _follow(self, open_stream: Callable[[Endpoint], Iterator[T]]) -> Iterator[T]:
        """The messages of a stream, which is opened again if it breaks."""
        wait = self._connection.patience()
        while True:
            endpoint = self._connection.current
            stream: Any = open_stream(endpoint)
            try:
                with endpoint.errors():
                    for message in stream:
                        wait = self._connection.patience()
                        yield message
                return
            except AlluviumError as error:
                wait(error)
            finally:
                stream.cancel()

    # Rows

    def query(self, sql: str, parameters: Sequence[object] = ()) -> pa.Table:
        """Runs one statement. Each `?` in it takes a parameter, which is always a value and never SQL."""
        return self.query_batches(sql, parameters).read_all()

    def query_pandas(self, sql: str, parameters: Sequence[object] = ()) -> "pandas.DataFrame":
        frame: pandas.DataFrame = self.query(sql, parameters).to_pandas()
        return frame

    def query_batches(self, sql: str, parameters: Sequence[object] = ()) -> pa.RecordBatchReader:
        """As `query`, for a result that need not fit in memory."""
        return self._at_most_once(lambda at: flight_sql.run(at, sql, parameters))

    def push(self, table: str, data: Any, *, producer: str | None = None, sequence: int | None = None) -> Receipt:
        """Appends rows to a streaming table of a deployed pipeline, and returns once they are committed.

        `data` is an Arrow table or batch, a pandas or Polars DataFrame, a dict of columns or a list of dicts. However
        often the call has to be sent, the rows are written once. For that to hold across restarts of your program too,
        name a `producer` and number its pushes: the rows are then one commit, and a known number is skipped.
        A known number with other rows is an error.
        """
        if (producer is None) != (sequence is None):
            raise AlluviumError("invalid", "give both `producer` and `sequence`, or neither")
        rows = pushing.as_table(data)
        if producer is None or sequence is None:
            return self._anonymous.send(self._connection, table, rows)
        return pushing.send(self._connection, table, rows, producer, sequence)


def _listed(tables: Sequence[str]) -> Sequence[str]:
    return [tables] if isinstance(tables, str) else tables


def _texts(configuration: Settings | None) -> dict[str, str]:
    return {key: project.setting(value) for key, value in (configuration or {}).items()}


def _configured(
    definition: Definition, configuration: Settings | None, mounts: Mapping[str, str | os.PathLike[str]] | None
) -> Definition:
    definition.configuration.update(_texts(configuration))
    for source, target in (mounts or {}).items():
        definition.mounts[source] = str(target) if "://" in str(target) else str(Path(target).absolute())
    return definition
