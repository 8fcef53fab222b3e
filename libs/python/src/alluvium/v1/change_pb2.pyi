from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Isolation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ISOLATION_UNSPECIFIED: _ClassVar[Isolation]
    ISOLATION_FILES: _ClassVar[Isolation]
    ISOLATION_BLIND_APPENDS: _ClassVar[Isolation]
    ISOLATION_ROWS: _ClassVar[Isolation]
    ISOLATION_TABLE: _ClassVar[Isolation]
ISOLATION_UNSPECIFIED: Isolation
ISOLATION_FILES: Isolation
ISOLATION_BLIND_APPENDS: Isolation
ISOLATION_ROWS: Isolation
ISOLATION_TABLE: Isolation

class Change(_message.Message):
    __slots__ = ("id", "operation", "isolation", "metadata", "added", "kept", "removed", "compacted", "compacted_into", "feed", "flow", "state", "restores", "rewind", "quarantine")
    ID_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    ISOLATION_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    ADDED_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    COMPACTED_FIELD_NUMBER: _ClassVar[int]
    COMPACTED_INTO_FIELD_NUMBER: _ClassVar[int]
    FEED_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    RESTORES_FIELD_NUMBER: _ClassVar[int]
    REWIND_FIELD_NUMBER: _ClassVar[int]
    QUARANTINE_FIELD_NUMBER: _ClassVar[int]
    id: int
    operation: str
    isolation: Isolation
    metadata: bytes
    added: _containers.RepeatedCompositeFieldContainer[DataFile]
    kept: _containers.RepeatedCompositeFieldContainer[DataFile]
    removed: _containers.RepeatedCompositeFieldContainer[DataFile]
    compacted: _containers.RepeatedCompositeFieldContainer[DataFile]
    compacted_into: _containers.RepeatedCompositeFieldContainer[DataFile]
    feed: _containers.RepeatedCompositeFieldContainer[DataFile]
    flow: FlowProgress
    state: bytes
    restores: int
    rewind: int
    quarantine: Change
    def __init__(self, id: _Optional[int] = ..., operation: _Optional[str] = ..., isolation: _Optional[_Union[Isolation, str]] = ..., metadata: _Optional[bytes] = ..., added: _Optional[_Iterable[_Union[DataFile, _Mapping]]] = ..., kept: _Optional[_Iterable[_Union[DataFile, _Mapping]]] = ..., removed: _Optional[_Iterable[_Union[DataFile, _Mapping]]] = ..., compacted: _Optional[_Iterable[_Union[DataFile, _Mapping]]] = ..., compacted_into: _Optional[_Iterable[_Union[DataFile, _Mapping]]] = ..., feed: _Optional[_Iterable[_Union[DataFile, _Mapping]]] = ..., flow: _Optional[_Union[FlowProgress, _Mapping]] = ..., state: _Optional[bytes] = ..., restores: _Optional[int] = ..., rewind: _Optional[int] = ..., quarantine: _Optional[_Union[Change, _Mapping]] = ...) -> None: ...

class FlowProgress(_message.Message):
    __slots__ = ("key", "state")
    KEY_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    key: str
    state: bytes
    def __init__(self, key: _Optional[str] = ..., state: _Optional[bytes] = ...) -> None: ...

class DataFile(_message.Message):
    __slots__ = ("path", "partition_values", "size", "modification_time", "stats", "tags", "deletion_vector", "data_change")
    class PartitionValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: NullableText
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[NullableText, _Mapping]] = ...) -> None: ...
    class TagsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: NullableText
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[NullableText, _Mapping]] = ...) -> None: ...
    PATH_FIELD_NUMBER: _ClassVar[int]
    PARTITION_VALUES_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    MODIFICATION_TIME_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    DELETION_VECTOR_FIELD_NUMBER: _ClassVar[int]
    DATA_CHANGE_FIELD_NUMBER: _ClassVar[int]
    path: str
    partition_values: _containers.MessageMap[str, NullableText]
    size: int
    modification_time: int
    stats: str
    tags: _containers.MessageMap[str, NullableText]
    deletion_vector: DeletionVector
    data_change: bool
    def __init__(self, path: _Optional[str] = ..., partition_values: _Optional[_Mapping[str, NullableText]] = ..., size: _Optional[int] = ..., modification_time: _Optional[int] = ..., stats: _Optional[str] = ..., tags: _Optional[_Mapping[str, NullableText]] = ..., deletion_vector: _Optional[_Union[DeletionVector, _Mapping]] = ..., data_change: _Optional[bool] = ...) -> None: ...

class NullableText(_message.Message):
    __slots__ = ("text",)
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...

class DeletionVector(_message.Message):
    __slots__ = ("storage_type", "path_or_inline", "offset", "size", "cardinality")
    STORAGE_TYPE_FIELD_NUMBER: _ClassVar[int]
    PATH_OR_INLINE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    CARDINALITY_FIELD_NUMBER: _ClassVar[int]
    storage_type: str
    path_or_inline: str
    offset: int
    size: int
    cardinality: int
    def __init__(self, storage_type: _Optional[str] = ..., path_or_inline: _Optional[str] = ..., offset: _Optional[int] = ..., size: _Optional[int] = ..., cardinality: _Optional[int] = ...) -> None: ...
