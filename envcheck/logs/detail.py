"""What a closer look at a message adds to its signature."""

from msgspec import Struct

NO_CAUSE = "none"  # the code of a message that proves to be no fault of the environment


class Detail(Struct, frozen=True, kw_only=True):
    """Empty fields leave the signature's own."""

    code: str = ""
    message: str = ""
    fields: dict[str, str] = {}
    evidence: list[str] = []
    advice: list[str] = []
    futile: str = ""
    follows: list[str] = []
    vague: bool = False
