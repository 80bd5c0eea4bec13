"""Rows to searches, and their results to rows.

A task's own module declares its settings and imports nothing heavy, so the command line can use it.
"""

from beamkit.tasks.base import Task
from beamkit.tasks.generate import Generate
from beamkit.tasks.rescore import Rescore
from beamkit.tasks.sql import TextToSql
from beamkit.tasks.summarize import Summarize
from beamkit.tasks.translate import Translate

TASKS: tuple[type[Task], ...] = (Translate, Summarize, Generate, TextToSql, Rescore)
