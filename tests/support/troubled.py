"""A translation task that goes wrong on request, in a module that a text worker can import."""

import os
from dataclasses import dataclass

from beamkit.errors import DataError
from beamkit.messages import warn
from beamkit.tasks.translate import Translate


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


@dataclass(frozen=True)
class Troubled(Translate):
    """A row's text names its trouble. With `only_in`, no other process can make the solver."""

    only_in: int | None = None

    def solver(self, info, params):
        if self.only_in not in (None, os.getpid()):
            raise ImportError("a library is missing")
        solver = super().solver(info, params)
        solve = solver.solve

        def troubled(row):
            match row["text"]:
                case "warn":
                    warn("Something was assumed.")
                case "refuse":
                    raise DataError("Pass --restart.")
                case "crash":
                    raise ZeroDivisionError("a bug")
                case "odd":
                    raise Unpicklable("two", "parts")
                case "exit":
                    os._exit(7)
            return (yield from solve(row))

        solver.solve = troubled
        return solver
