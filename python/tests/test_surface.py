"""People's notebooks rely on every line of surface.txt. Add to it, and never take from it."""

import inspect
from pathlib import Path

import labq
from labq._fields import JobOptions

# Their instances come from a client, so their constructors are not public.
NOT_CONSTRUCTED = (labq.Dataset, labq.Future, labq.Job, labq.JobSet)


def signature_of(function):
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([each for each in parameters if each.name != "self"]))


def lines_of(name, value):
    if not inspect.isclass(value):
        yield name + (signature_of(value) if callable(value) else "")
        return
    yield from (f"{name} extends {base.__name__}" for base in value.__bases__ if base is not object)
    yield from (f"{name}.{field}" for field in getattr(value, "__dataclass_fields__", ()))
    for member, held in vars(value).items():
        is_constructor = member == "__init__" and value not in NOT_CONSTRUCTED
        if is_constructor or member == "__iter__" or not member.startswith("_"):
            yield from lines_of(f"{name}.{member}", held)


def test_no_name_that_has_been_released_is_gone_and_each_new_one_is_listed():
    names = {*labq.__all__, *(name for name in vars(labq) if not name.startswith("_"))}
    offered = {line for name in names for line in lines_of(name, getattr(labq, name))}
    offered |= {f"option {option}" for option in JobOptions.__annotations__}
    assert offered == set(Path(__file__).with_name("surface.txt").read_text().splitlines())
