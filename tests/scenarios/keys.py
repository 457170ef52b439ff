"""Keys that move."""

from itertools import pairwise

from tests.scenarios.scenario import Scenario


def moves(*keys):
    """SQL that takes one page through these keys, a statement for each move."""
    return "".join(
        f"UPDATE pages SET page = {new} WHERE page = {old};" for old, new in pairwise(keys)
    )


def scenarios(sql):
    return [
        Scenario(
            "key_moves_on_away_and_back",
            """CREATE TABLE pages (page int PRIMARY KEY, title text);
            INSERT INTO pages VALUES (1, 'on'), (2, 'away'), (3, 'back');""",
            [
                moves(1, 11, 21)
                + moves(2, 12)
                + moves(3, 13, 3)
                + "DELETE FROM pages WHERE page = 12;"
                + "UPDATE pages SET title = 'home' WHERE page = 3;"
            ],
        ),
    ]
