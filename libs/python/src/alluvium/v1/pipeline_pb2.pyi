from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ProblemKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PROBLEM_KIND_UNSPECIFIED: _ClassVar[ProblemKind]
    PROBLEM_KIND_INVALID: _ClassVar[ProblemKind]
    PROBLEM_KIND_FAILED: _ClassVar[ProblemKind]
    PROBLEM_KIND_CONFLICT: _ClassVar[ProblemKind]
    PROBLEM_KIND_UNAVAILABLE: _ClassVar[ProblemKind]
    PROBLEM_KIND_INTERNAL: _ClassVar[ProblemKind]
    PROBLEM_KIND_NOT_FOUND: _ClassVar[ProblemKind]
    PROBLEM_KIND_UNAUTHENTICATED: _ClassVar[ProblemKind]
    PROBLEM_KIND_FORBIDDEN: _ClassVar[ProblemKind]
    PROBLEM_KIND_BUSY: _ClassVar[ProblemKind]
PROBLEM_KIND_UNSPECIFIED: ProblemKind
PROBLEM_KIND_INVALID: ProblemKind
PROBLEM_KIND_FAILED: ProblemKind
PROBLEM_KIND_CONFLICT: ProblemKind
PROBLEM_KIND_UNAVAILABLE: ProblemKind
PROBLEM_KIND_INTERNAL: ProblemKind
PROBLEM_KIND_NOT_FOUND: ProblemKind
PROBLEM_KIND_UNAUTHENTICATED: ProblemKind
PROBLEM_KIND_FORBIDDEN: ProblemKind
PROBLEM_KIND_BUSY: ProblemKind

class Definition(_message.Message):
    __slots__ = ("name", "files", "configuration", "mounts", "base_path", "default_catalog", "default_schema", "found_tables", "functions", "program", "trial", "saved", "has_frozen_python")
    class ConfigurationEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class MountsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    CONFIGURATION_FIELD_NUMBER: _ClassVar[int]
    MOUNTS_FIELD_NUMBER: _ClassVar[int]
    BASE_PATH_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_CATALOG_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_SCHEMA_FIELD_NUMBER: _ClassVar[int]
    FOUND_TABLES_FIELD_NUMBER: _ClassVar[int]
    FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    SAVED_FIELD_NUMBER: _ClassVar[int]
    HAS_FROZEN_PYTHON_FIELD_NUMBER: _ClassVar[int]
    name: str
    files: _containers.RepeatedCompositeFieldContainer[SourceFile]
    configuration: _containers.ScalarMap[str, str]
    mounts: _containers.ScalarMap[str, str]
    base_path: str
    default_catalog: str
    default_schema: str
    found_tables: _containers.RepeatedCompositeFieldContainer[FoundTable]
    functions: _containers.RepeatedCompositeFieldContainer[PythonFunction]
    program: PythonProgram
    trial: Trial
    saved: _containers.RepeatedCompositeFieldContainer[Saved]
    has_frozen_python: bool
    def __init__(self, name: _Optional[str] = ..., files: _Optional[_Iterable[_Union[SourceFile, _Mapping]]] = ..., configuration: _Optional[_Mapping[str, str]] = ..., mounts: _Optional[_Mapping[str, str]] = ..., base_path: _Optional[str] = ..., default_catalog: _Optional[str] = ..., default_schema: _Optional[str] = ..., found_tables: _Optional[_Iterable[_Union[FoundTable, _Mapping]]] = ..., functions: _Optional[_Iterable[_Union[PythonFunction, _Mapping]]] = ..., program: _Optional[_Union[PythonProgram, _Mapping]] = ..., trial: _Optional[_Union[Trial, _Mapping]] = ..., saved: _Optional[_Iterable[_Union[Saved, _Mapping]]] = ..., has_frozen_python: _Optional[bool] = ...) -> None: ...

class Saved(_message.Message):
    __slots__ = ("name", "is_function", "sql", "default_catalog", "default_schema", "is_trusted")
    NAME_FIELD_NUMBER: _ClassVar[int]
    IS_FUNCTION_FIELD_NUMBER: _ClassVar[int]
    SQL_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_CATALOG_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_SCHEMA_FIELD_NUMBER: _ClassVar[int]
    IS_TRUSTED_FIELD_NUMBER: _ClassVar[int]
    name: str
    is_function: bool
    sql: str
    default_catalog: str
    default_schema: str
    is_trusted: bool
    def __init__(self, name: _Optional[str] = ..., is_function: _Optional[bool] = ..., sql: _Optional[str] = ..., default_catalog: _Optional[str] = ..., default_schema: _Optional[str] = ..., is_trusted: _Optional[bool] = ...) -> None: ...

class Trial(_message.Message):
    __slots__ = ("stand_ins", "wanted")
    class StandInsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    STAND_INS_FIELD_NUMBER: _ClassVar[int]
    WANTED_FIELD_NUMBER: _ClassVar[int]
    stand_ins: _containers.ScalarMap[str, str]
    wanted: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, stand_ins: _Optional[_Mapping[str, str]] = ..., wanted: _Optional[_Iterable[str]] = ...) -> None: ...

class PythonFunction(_message.Message):
    __slots__ = ("name", "label", "returns", "code", "digest", "deterministic", "is_source", "secrets")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    RETURNS_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    DETERMINISTIC_FIELD_NUMBER: _ClassVar[int]
    IS_SOURCE_FIELD_NUMBER: _ClassVar[int]
    SECRETS_FIELD_NUMBER: _ClassVar[int]
    name: str
    label: str
    returns: str
    code: str
    digest: str
    deterministic: bool
    is_source: bool
    secrets: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., label: _Optional[str] = ..., returns: _Optional[str] = ..., code: _Optional[str] = ..., digest: _Optional[str] = ..., deterministic: _Optional[bool] = ..., is_source: _Optional[bool] = ..., secrets: _Optional[_Iterable[str]] = ...) -> None: ...

class PythonProgram(_message.Message):
    __slots__ = ("entries", "files", "directory", "sql_files", "follows_data", "looks_at", "sinks", "has_hooks")
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    DIRECTORY_FIELD_NUMBER: _ClassVar[int]
    SQL_FILES_FIELD_NUMBER: _ClassVar[int]
    FOLLOWS_DATA_FIELD_NUMBER: _ClassVar[int]
    LOOKS_AT_FIELD_NUMBER: _ClassVar[int]
    SINKS_FIELD_NUMBER: _ClassVar[int]
    HAS_HOOKS_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedScalarFieldContainer[str]
    files: _containers.RepeatedCompositeFieldContainer[SourceFile]
    directory: str
    sql_files: int
    follows_data: bool
    looks_at: _containers.RepeatedScalarFieldContainer[str]
    sinks: _containers.RepeatedScalarFieldContainer[str]
    has_hooks: bool
    def __init__(self, entries: _Optional[_Iterable[str]] = ..., files: _Optional[_Iterable[_Union[SourceFile, _Mapping]]] = ..., directory: _Optional[str] = ..., sql_files: _Optional[int] = ..., follows_data: _Optional[bool] = ..., looks_at: _Optional[_Iterable[str]] = ..., sinks: _Optional[_Iterable[str]] = ..., has_hooks: _Optional[bool] = ...) -> None: ...

class FoundTable(_message.Message):
    __slots__ = ("connection", "schema", "table")
    CONNECTION_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    connection: str
    schema: str
    table: str
    def __init__(self, connection: _Optional[str] = ..., schema: _Optional[str] = ..., table: _Optional[str] = ...) -> None: ...

class SourceFile(_message.Message):
    __slots__ = ("path", "text")
    PATH_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    path: str
    text: str
    def __init__(self, path: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class Problem(_message.Message):
    __slots__ = ("kind", "message", "help", "location", "without_values")
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    HELP_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    WITHOUT_VALUES_FIELD_NUMBER: _ClassVar[int]
    kind: ProblemKind
    message: str
    help: str
    location: Location
    without_values: str
    def __init__(self, kind: _Optional[_Union[ProblemKind, str]] = ..., message: _Optional[str] = ..., help: _Optional[str] = ..., location: _Optional[_Union[Location, _Mapping]] = ..., without_values: _Optional[str] = ...) -> None: ...

class Location(_message.Message):
    __slots__ = ("file", "line", "column", "text", "start", "length")
    FILE_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    file: str
    line: int
    column: int
    text: str
    start: int
    length: int
    def __init__(self, file: _Optional[str] = ..., line: _Optional[int] = ..., column: _Optional[int] = ..., text: _Optional[str] = ..., start: _Optional[int] = ..., length: _Optional[int] = ...) -> None: ...
