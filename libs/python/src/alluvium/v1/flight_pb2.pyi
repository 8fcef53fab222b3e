from alluvium.v1 import catalog_pb2 as _catalog_pb2
from alluvium.v1 import change_pb2 as _change_pb2
from alluvium.v1 import pipeline_pb2 as _pipeline_pb2
from alluvium.v1 import scheduler_pb2 as _scheduler_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Order(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ORDER_UNSPECIFIED: _ClassVar[Order]
    ORDER_LOSES_TIES: _ClassVar[Order]
    ORDER_RELOADED: _ClassVar[Order]
    ORDER_UNKNOWN: _ClassVar[Order]

class DeltaKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DELTA_KIND_UNSPECIFIED: _ClassVar[DeltaKind]
    DELTA_KIND_CHANGES: _ClassVar[DeltaKind]
    DELTA_KIND_LEFTOVERS: _ClassVar[DeltaKind]
    DELTA_KIND_CONTENTS: _ClassVar[DeltaKind]
ORDER_UNSPECIFIED: Order
ORDER_LOSES_TIES: Order
ORDER_RELOADED: Order
ORDER_UNKNOWN: Order
DELTA_KIND_UNSPECIFIED: DeltaKind
DELTA_KIND_CHANGES: DeltaKind
DELTA_KIND_LEFTOVERS: DeltaKind
DELTA_KIND_CONTENTS: DeltaKind

class MergeCommand(_message.Message):
    __slots__ = ("task", "flow", "share", "check", "statement", "delta", "mirror")
    TASK_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    STATEMENT_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    MIRROR_FIELD_NUMBER: _ClassVar[int]
    task: _scheduler_pb2.Task
    flow: FlowBatch
    share: bytes
    check: _pipeline_pb2.Definition
    statement: RunStatement
    delta: ViewDelta
    mirror: MirrorBatch
    def __init__(self, task: _Optional[_Union[_scheduler_pb2.Task, _Mapping]] = ..., flow: _Optional[_Union[FlowBatch, _Mapping]] = ..., share: _Optional[bytes] = ..., check: _Optional[_Union[_pipeline_pb2.Definition, _Mapping]] = ..., statement: _Optional[_Union[RunStatement, _Mapping]] = ..., delta: _Optional[_Union[ViewDelta, _Mapping]] = ..., mirror: _Optional[_Union[MirrorBatch, _Mapping]] = ...) -> None: ...

class MirrorBatch(_message.Message):
    __slots__ = ("after", "keys", "whole_at", "is_copy")
    AFTER_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    WHOLE_AT_FIELD_NUMBER: _ClassVar[int]
    IS_COPY_FIELD_NUMBER: _ClassVar[int]
    after: bytes
    keys: _containers.RepeatedScalarFieldContainer[str]
    whole_at: int
    is_copy: bool
    def __init__(self, after: _Optional[bytes] = ..., keys: _Optional[_Iterable[str]] = ..., whole_at: _Optional[int] = ..., is_copy: _Optional[bool] = ...) -> None: ...

class FindTables(_message.Message):
    __slots__ = ("definition",)
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    definition: _pipeline_pb2.Definition
    def __init__(self, definition: _Optional[_Union[_pipeline_pb2.Definition, _Mapping]] = ...) -> None: ...

class MeasureLog(_message.Message):
    __slots__ = ("source",)
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    source: OutsideSource
    def __init__(self, source: _Optional[_Union[OutsideSource, _Mapping]] = ...) -> None: ...

class RetainedLog(_message.Message):
    __slots__ = ("bytes",)
    BYTES_FIELD_NUMBER: _ClassVar[int]
    bytes: int
    def __init__(self, bytes: _Optional[int] = ...) -> None: ...

class TrimJournal(_message.Message):
    __slots__ = ("target",)
    TARGET_FIELD_NUMBER: _ClassVar[int]
    target: _scheduler_pb2.Target
    def __init__(self, target: _Optional[_Union[_scheduler_pb2.Target, _Mapping]] = ...) -> None: ...

class FlowBatch(_message.Message):
    __slots__ = ("after", "order", "keeps_keys")
    AFTER_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    KEEPS_KEYS_FIELD_NUMBER: _ClassVar[int]
    after: bytes
    order: Order
    keeps_keys: bool
    def __init__(self, after: _Optional[bytes] = ..., order: _Optional[_Union[Order, str]] = ..., keeps_keys: _Optional[bool] = ...) -> None: ...

class ViewDelta(_message.Message):
    __slots__ = ("kind", "compared", "indexed")
    KIND_FIELD_NUMBER: _ClassVar[int]
    COMPARED_FIELD_NUMBER: _ClassVar[int]
    INDEXED_FIELD_NUMBER: _ClassVar[int]
    kind: DeltaKind
    compared: _containers.RepeatedScalarFieldContainer[str]
    indexed: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, kind: _Optional[_Union[DeltaKind, str]] = ..., compared: _Optional[_Iterable[str]] = ..., indexed: _Optional[_Iterable[str]] = ...) -> None: ...

class MergeResult(_message.Message):
    __slots__ = ("change", "report", "more", "problem")
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    change: _change_pb2.Change
    report: _scheduler_pb2.Report
    more: bool
    problem: _pipeline_pb2.Problem
    def __init__(self, change: _Optional[_Union[_change_pb2.Change, _Mapping]] = ..., report: _Optional[_Union[_scheduler_pb2.Report, _Mapping]] = ..., more: _Optional[bool] = ..., problem: _Optional[_Union[_pipeline_pb2.Problem, _Mapping]] = ...) -> None: ...

class ReadFiles(_message.Message):
    __slots__ = ("source", "unless", "describe", "before")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    UNLESS_FIELD_NUMBER: _ClassVar[int]
    DESCRIBE_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    source: OutsideSource
    unless: str
    describe: bool
    before: str
    def __init__(self, source: _Optional[_Union[OutsideSource, _Mapping]] = ..., unless: _Optional[str] = ..., describe: _Optional[bool] = ..., before: _Optional[str] = ...) -> None: ...

class OutsideSource(_message.Message):
    __slots__ = ("broker", "written", "path", "format", "options", "database", "python")
    class OptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: OptionValue
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[OptionValue, _Mapping]] = ...) -> None: ...
    BROKER_FIELD_NUMBER: _ClassVar[int]
    WRITTEN_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    DATABASE_FIELD_NUMBER: _ClassVar[int]
    PYTHON_FIELD_NUMBER: _ClassVar[int]
    broker: str
    written: str
    path: str
    format: str
    options: _containers.MessageMap[str, OptionValue]
    database: str
    python: _pipeline_pb2.PythonFunction
    def __init__(self, broker: _Optional[str] = ..., written: _Optional[str] = ..., path: _Optional[str] = ..., format: _Optional[str] = ..., options: _Optional[_Mapping[str, OptionValue]] = ..., database: _Optional[str] = ..., python: _Optional[_Union[_pipeline_pb2.PythonFunction, _Mapping]] = ...) -> None: ...

class OptionValue(_message.Message):
    __slots__ = ("parts",)
    PARTS_FIELD_NUMBER: _ClassVar[int]
    parts: _containers.RepeatedCompositeFieldContainer[OptionPart]
    def __init__(self, parts: _Optional[_Iterable[_Union[OptionPart, _Mapping]]] = ...) -> None: ...

class OptionPart(_message.Message):
    __slots__ = ("text", "secret")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    text: str
    secret: SecretName
    def __init__(self, text: _Optional[str] = ..., secret: _Optional[_Union[SecretName, _Mapping]] = ...) -> None: ...

class SecretName(_message.Message):
    __slots__ = ("scope", "key")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    scope: str
    key: str
    def __init__(self, scope: _Optional[str] = ..., key: _Optional[str] = ...) -> None: ...

class FetchRows(_message.Message):
    __slots__ = ("ticket", "columns", "kind")
    TICKET_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    ticket: bytes
    columns: _containers.RepeatedScalarFieldContainer[int]
    kind: str
    def __init__(self, ticket: _Optional[bytes] = ..., columns: _Optional[_Iterable[int]] = ..., kind: _Optional[str] = ...) -> None: ...

class FilesRead(_message.Message):
    __slots__ = ("fingerprint", "report", "is_vacant", "keeps_before")
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    IS_VACANT_FIELD_NUMBER: _ClassVar[int]
    KEEPS_BEFORE_FIELD_NUMBER: _ClassVar[int]
    fingerprint: str
    report: _scheduler_pb2.Report
    is_vacant: bool
    keeps_before: bool
    def __init__(self, fingerprint: _Optional[str] = ..., report: _Optional[_Union[_scheduler_pb2.Report, _Mapping]] = ..., is_vacant: _Optional[bool] = ..., keeps_before: _Optional[bool] = ...) -> None: ...

class RunStatement(_message.Message):
    __slots__ = ("sql", "context")
    SQL_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    sql: str
    context: _pipeline_pb2.Definition
    def __init__(self, sql: _Optional[str] = ..., context: _Optional[_Union[_pipeline_pb2.Definition, _Mapping]] = ...) -> None: ...

class RunProgram(_message.Message):
    __slots__ = ("definition", "deployed", "sink", "events", "outcome")
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    DEPLOYED_FIELD_NUMBER: _ClassVar[int]
    SINK_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    definition: _pipeline_pb2.Definition
    deployed: _containers.RepeatedCompositeFieldContainer[_pipeline_pb2.SourceFile]
    sink: str
    events: _containers.RepeatedCompositeFieldContainer[_catalog_pb2.Event]
    outcome: _catalog_pb2.WatchUpdateResponse
    def __init__(self, definition: _Optional[_Union[_pipeline_pb2.Definition, _Mapping]] = ..., deployed: _Optional[_Iterable[_Union[_pipeline_pb2.SourceFile, _Mapping]]] = ..., sink: _Optional[str] = ..., events: _Optional[_Iterable[_Union[_catalog_pb2.Event, _Mapping]]] = ..., outcome: _Optional[_Union[_catalog_pb2.WatchUpdateResponse, _Mapping]] = ...) -> None: ...

class RunProgramResult(_message.Message):
    __slots__ = ("definition", "warnings")
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    definition: _pipeline_pb2.Definition
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, definition: _Optional[_Union[_pipeline_pb2.Definition, _Mapping]] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class AppendShare(_message.Message):
    __slots__ = ("task", "share", "now")
    TASK_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    NOW_FIELD_NUMBER: _ClassVar[int]
    task: _scheduler_pb2.Task
    share: str
    now: int
    def __init__(self, task: _Optional[_Union[_scheduler_pb2.Task, _Mapping]] = ..., share: _Optional[str] = ..., now: _Optional[int] = ...) -> None: ...

class SharedQuery(_message.Message):
    __slots__ = ("statement", "pins", "now", "build")
    class PinsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    STATEMENT_FIELD_NUMBER: _ClassVar[int]
    PINS_FIELD_NUMBER: _ClassVar[int]
    NOW_FIELD_NUMBER: _ClassVar[int]
    BUILD_FIELD_NUMBER: _ClassVar[int]
    statement: RunStatement
    pins: _containers.ScalarMap[str, int]
    now: int
    build: SharedBuild
    def __init__(self, statement: _Optional[_Union[RunStatement, _Mapping]] = ..., pins: _Optional[_Mapping[str, int]] = ..., now: _Optional[int] = ..., build: _Optional[_Union[SharedBuild, _Mapping]] = ...) -> None: ...

class SharedBuild(_message.Message):
    __slots__ = ("task", "step", "state", "watermark")
    TASK_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    WATERMARK_FIELD_NUMBER: _ClassVar[int]
    task: _scheduler_pb2.Task
    step: int
    state: _containers.RepeatedCompositeFieldContainer[_change_pb2.DataFile]
    watermark: int
    def __init__(self, task: _Optional[_Union[_scheduler_pb2.Task, _Mapping]] = ..., step: _Optional[int] = ..., state: _Optional[_Iterable[_Union[_change_pb2.DataFile, _Mapping]]] = ..., watermark: _Optional[int] = ...) -> None: ...

class SharedScan(_message.Message):
    __slots__ = ("source", "table_id", "columns", "filters", "tasks")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    TABLE_ID_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    FILTERS_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    source: int
    table_id: str
    columns: _containers.RepeatedScalarFieldContainer[int]
    filters: _containers.RepeatedScalarFieldContainer[bytes]
    tasks: int
    def __init__(self, source: _Optional[int] = ..., table_id: _Optional[str] = ..., columns: _Optional[_Iterable[int]] = ..., filters: _Optional[_Iterable[bytes]] = ..., tasks: _Optional[int] = ...) -> None: ...

class HeldRows(_message.Message):
    __slots__ = ("stream",)
    STREAM_FIELD_NUMBER: _ClassVar[int]
    stream: bytes
    def __init__(self, stream: _Optional[bytes] = ...) -> None: ...

class SessionQuery(_message.Message):
    __slots__ = ("statement",)
    STATEMENT_FIELD_NUMBER: _ClassVar[int]
    statement: RunStatement
    def __init__(self, statement: _Optional[_Union[RunStatement, _Mapping]] = ...) -> None: ...
