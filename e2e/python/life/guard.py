"""When a full refresh must be refused, and when it must be accepted. In between, either is right."""

from collections.abc import Iterator

from life.model import Model
from life.pipelines import Flow, Kind, Table


def losses(model: Model, rebuilt: list[str]) -> Iterator[str]:
    """What a refresh of these tables would lose or undo."""
    after = model.fork()
    after.begin_refresh(rebuilt)
    after.run(rebuilt, lambda _: 0)
    for table in _streaming(model, rebuilt):
        stored, flows = model.tables[table.name], {flow.key: flow for flow in table.flows}
        if stored.now.is_edited or stored.is_quarantine_edited:
            yield f"{table.name} was edited by hand"
        for key, progress in stored.now.flows.items():
            flow = flows.get(key)
            if not flow:
                if progress.used:
                    yield f"a flow has left {table.name}"
                continue
            if table.kind == Kind.SNAPSHOT:
                has_history = table.is_versioned or not all(row.is_current for row in stored.rows)
                if table.keeps_history and has_history and progress.parcels & model.landing.removed:
                    yield f"{table.name} has history from snapshots that are gone"
            elif flow.reads_files or flow.source in rebuilt:
                if {row.parcel for row in progress.used} - after.tables[table.name].now.flows[key].parcels:
                    yield f"{table.name} has rows from a file that is gone"
            elif {row.identity for row in progress.used} - {row.identity for row in model.tables[flow.source].rows}:
                yield f"{table.name} has rows that {flow.source} has lost"
            if flow.joins and progress.joined - {row.id for row in model.tables[flow.joins].rows}:
                yield f"{table.name} was joined to rows that {flow.joins} has lost"


def is_harmless(model: Model, rebuilt: list[str]) -> bool:
    """Whether nothing that these tables took in was ever removed or edited."""
    for table in _streaming(model, rebuilt):
        stored = model.tables[table.name]
        if stored.was_ever_edited or stored.now.flows.keys() - {flow.key for flow in table.flows}:
            return False
        if not all(_is_intact(model, flow, rebuilt) for flow in table.flows):
            return False
    return not strands_protected(model, rebuilt)


def strands_protected(model: Model, rebuilt: list[str]) -> bool:
    """Whether rows are on their way to a protected table, between two tables that would both be rebuilt.

    One of them may be the hidden table of a DISTINCT.
    """
    pipeline = model.pipeline
    return any(
        (flow.source in rebuilt or flow.is_distinct) and model.is_behind(table, flow)
        for table in _streaming(model, rebuilt)
        if any(pipeline.tables[name].is_protected for name in pipeline.below([table.name]))
        for flow in table.flows
    )


def _streaming(model: Model, names: list[str]) -> list[Table]:
    return [table for table in model.pipeline if table.name in names and table.kind != Kind.VIEW]


def _is_intact(model: Model, flow: Flow, rebuilt: list[str]) -> bool:
    if flow.joins and (
        model.pipeline.tables[flow.joins].kind != Kind.PLAIN or model.tables[flow.joins].was_ever_edited
    ):
        return False
    if flow.reads_files:
        return model.landing.removed.isdisjoint(model.landing.ever(flow.source))
    source = model.tables[flow.source]
    return flow.source in rebuilt or not (source.was_ever_edited or source.has_ever_expired)
