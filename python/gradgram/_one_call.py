"""Functions that make an object from their arguments, and return one view of it."""

import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Made = TypeVar("Made")
Answer = TypeVar("Answer")


def one_call(
    module: str, name: str, make: Callable[Arguments, Made], view: Callable[[Made], Answer], description: str
) -> Callable[Arguments, Answer]:
    """A function with the arguments of `make`. `help` and pickling find it as `name` in `module`."""

    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Answer:
        return view(make(*arguments, **keywords))

    call.__module__, call.__name__, call.__qualname__, call.__doc__ = module, name, name, description
    vars(call)["__signature__"] = inspect.signature(make).replace(return_annotation=inspect.Signature.empty)
    return call
