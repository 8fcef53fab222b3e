"""The client's plans, each of which is translated once, when its DataFrame is made.

A plan would hold copies of all its inputs. Here it holds only their ids, so a long chain of calls costs no more for
each call than a short one, and a mistake is raised at the line that makes it.
"""

import functools
import itertools
import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from pyspark.sql.connect import expressions, plan
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.functions import builtin
from pyspark.sql.connect.proto import Relation
from pyspark.sql.connect.session import SparkSession
from pyspark.sql.connect.streaming import readwriter

# What the client is given where it would draw a seed, which would make other SQL each time.
ANY_SEED = 0x5EED_5EED_5EED_5EED

_plans: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
_objects: dict[bytes, Any] = {}
_numbers = itertools.count()
_translate: list[Callable[[Any], Any]] = []


def client() -> Any:
    return SparkSession.active().client


def frame(plan_id: int) -> Any:
    """The `Frame` of a plan."""
    own = _plans[plan_id]
    if "_frame" not in vars(own):
        own._frame = _translate[0](own_relation(plan_id))
    return own._frame


def input_of(relation: Any) -> Any:
    return frame(relation.common.plan_id)


def frame_of(data: Any) -> Any:
    return frame(data._plan._plan_id)


def data_frame(result: Any) -> Any:
    """The DataFrame of a `Frame`."""
    own = plan.LogicalPlan(None)
    vars(own)["_frame"] = result
    return DataFrame(own, SparkSession.active())


def settle(plan_id: int, result: Any) -> None:
    _plans[plan_id]._frame = result


def origin(plan_id: int) -> Any:
    """None if the DataFrame is gone, and so is none of those that its column is used on."""
    return frame(plan_id).origin if plan_id in _plans else None


def take(command: bytes) -> Any:
    """What the client would have pickled."""
    return _objects.pop(command)


class _Handover:
    def dumps(self, value: Any) -> bytes:
        key = str(next(_numbers)).encode()
        _objects[key] = value
        return key


def _stand_in(plan_id: int, session: Any) -> Any:
    relation = Relation()
    relation.common.plan_id = plan_id
    return relation


def install(translate: Callable[[Any], Any]) -> None:
    _translate[:] = [translate]
    make_plan, make_frame = plan.LogicalPlan.__init__, DataFrame.__init__

    def made_plan(self: Any, *arguments: Any, **named: Any) -> None:
        make_plan(self, *arguments, **named)
        _plans[self._plan_id] = self
        self.plan = functools.partial(_stand_in, self._plan_id)

    def made_frame(self: Any, *arguments: Any, **named: Any) -> None:
        make_frame(self, *arguments, **named)
        frame_of(self)

    amend(plan.LogicalPlan, __init__=made_plan)
    amend(DataFrame, __init__=made_frame)
    amend(builtin, py_random=SimpleNamespace(randint=lambda low, high: ANY_SEED))
    for module in (expressions, plan, readwriter):
        amend(module, CloudPickleSerializer=_Handover)


def own_relation(plan_id: int) -> Any:
    """The plan itself, and not what stands in for it."""
    own = _plans[plan_id]
    return type(own).plan(own, client())


def amend(target: Any, **members: Any) -> None:
    for name, member in members.items():
        setattr(target, name, member)
