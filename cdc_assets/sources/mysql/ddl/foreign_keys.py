"""The actions of a foreign key, as a statement or SHOW CREATE TABLE words them."""

from cdc_assets.model.schema import Action
from cdc_assets.sources.mysql.ddl.cursor import Cursor

ACTIONS: dict[str, Action] = {"CASCADE": "cascade", "SET NULL": "set null"}


def read_actions(cursor: Cursor) -> tuple[Action | None, Action | None]:
    """On delete and on update. The cursor holds one constraint."""
    rules = {}
    while event := cursor.seek("ON DELETE", "ON UPDATE"):
        rules[event] = ACTIONS.get(cursor.take(*ACTIONS) or "")
    return rules.get("ON DELETE"), rules.get("ON UPDATE")
