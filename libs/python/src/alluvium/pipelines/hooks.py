"""Calls event hooks with an update's events, in the shape that Databricks gives them."""

from collections.abc import Iterator

from .context import Message, current
from .problems import Refusal, as_problem, call_users

# By their numbers in the API.
_STATES = {3: "COMPLETED", 5: "FAILED", 6: "SKIPPED", 7: "STOPPED"}
_FAILED, _STOPPED = 5, 7


def _shaped(event: Message, outcome: Message | None) -> Iterator[Message]:
    def shaped(kind: str, details: Message, flow: str, message: str, level: str = event["level"]) -> Message:
        origin = {"pipeline_name": event["pipeline"], "update_id": event["update_id"], "flow_name": flow or None}
        common = {"id": f"{event['position']}{flow and ':'}{flow}", "timestamp": event["timestamp"], "level": level}
        return common | {"origin": origin, "message": message, "event_type": kind, "details": {kind: details}}

    kind, flow, message = event["event_type"], event["dataset"], event["message"]
    if kind == "update_started":
        yield shaped("update_progress", {"state": "RUNNING"}, "", message)
    elif kind == "flow_failed":
        yield shaped("flow_progress", {"status": "FAILED"}, flow, message)
    elif kind == "update_ended" and outcome:
        for table in (table for table in outcome["tables"] if table["state"] in _STATES.keys() - {_FAILED}):
            status = _STATES[table["state"]]
            details = {"status": status, "metrics": {"num_output_rows": table["output_rows"]}}
            details["data_quality"] = {"dropped_records": table["dropped_rows"]}
            yield shaped("flow_progress", details, table["name"], f"Flow '{table['name']}' has {status}.", "INFO")
        state = "CANCELED" if outcome["state"] == _STOPPED else _STATES.get(outcome["state"], "COMPLETED")
        yield shaped("update_progress", {"state": state}, "", message)
    else:
        yield shaped(kind, {}, flow, message)


def tell(events: list[Message], outcome: Message | None) -> None:
    context = current()
    # A failure of a hook is told in a warning, which is an event.
    told = [each for event in events if "event hook" not in event["message"] for each in _shaped(event, outcome)]
    for event in told:
        for hook in context.hooks:
            try:
                call_users(hook, event)
            except (Refusal, Exception) as error:
                context.warn(
                    f"the event hook `{getattr(hook, '__name__', '?')}` failed: {as_problem(error)['message']}"
                )
