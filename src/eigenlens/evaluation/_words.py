"""What to call the enrolled and the others, who need not be people."""

from typing import NamedTuple


class Words(NamedTuple):
    labels: str
    known: str
    others: str
    pictures: str


def words_for(are_people: bool) -> Words:
    if are_people:
        return Words("people", "known people", "strangers", "photos")
    return Words("labels", "known labels", "new labels", "images")
