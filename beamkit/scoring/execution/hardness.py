"""Spider's four levels of hardness (Yu et al. 2018), from a query's outermost SELECT.

The official scorer's counting has quirks. They are kept, so that figures by level compare with
published ones.
"""

from collections.abc import Iterator

from sqlglot import exp

from beamkit.errors import RowError
from beamkit.sql.dialects import Dialect
from beamkit.sql.validation import parse

LEVELS = ("easy", "medium", "hard", "extra")


def _own(node: exp.Expr | None, *kinds: type[exp.Expr]) -> list[exp.Expr]:
    """The nodes of these kinds, but for those inside a subquery."""
    nodes = () if node is None else node.walk(prune=lambda one: isinstance(one, exp.Query))
    return [one for one in nodes if isinstance(one, kinds)]


def _conditions(node: exp.Expr | None) -> Iterator[exp.Expr]:
    if isinstance(node, exp.Where | exp.Having | exp.Paren):
        yield from _conditions(node.this)
    elif isinstance(node, exp.And | exp.Or):
        yield from (*_conditions(node.this), *_conditions(node.expression))
    elif node is not None:
        yield node


def _counts(select: exp.Select, whole: bool) -> tuple[int, int, int]:
    """(clauses, nested queries, the rest). Unless `whole`, it is a set operation's first part."""
    where, group, having, order = map(select.args.get, ("where", "group", "having", "order"))
    joins = select.args.get("joins") or []
    filters = [where, having, *(join.args.get("on") for join in joins)]
    clauses = sum(map(bool, (where, group, order, select.args.get("limit")))) + len(joins)
    clauses += sum(len(_own(one, exp.Or, exp.Like)) for one in filters)
    nested = sum(len(_own(one, exp.Query)) for one in filters) + (not whole)

    wheres, havings = list(_conditions(where)), list(_conditions(having))
    aggregates = sum(isinstance(one.unalias(), exp.AggFunc) for one in select.selects)
    aggregates += len(_own(order, exp.AggFunc))
    # Meaning to count a condition's aggregates, it counts each NOT, and in HAVING each AND and OR.
    negated = (isinstance(one, exp.Not) or one.args.get("negate") for one in wheres + havings)
    aggregates += sum(map(bool, negated)) + max(len(havings) - 1, 0)
    sizes = (aggregates, len(select.selects), len(wheres), len(group.expressions if group else ()))
    return clauses, nested, sum(size > 1 for size in sizes)


def hardness(sql: str, dialect: Dialect) -> str | None:
    """None for a text that is no query."""
    try:
        tree = first = parse(sql, dialect)[0]
    except (RowError, IndexError):
        return None
    while isinstance(first, exp.SetOperation | exp.Subquery):
        first = first.this
    if not isinstance(first, exp.Select):
        return None
    clauses, nested, rest = _counts(first, not isinstance(tree, exp.SetOperation))
    simple = clauses <= 1 and rest == 0
    if nested:
        return "hard" if simple and nested == 1 else "extra"
    if simple:
        return "easy"
    if clauses <= 2 and clauses + rest <= 3 and rest <= 2:
        return "medium"
    return "hard" if (clauses <= 2 and rest > 2) or (clauses == 3 and rest <= 2) else "extra"
