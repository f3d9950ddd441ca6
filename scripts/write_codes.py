"""Writes docs/codes.md from envcheck/codes.toml."""

from pathlib import Path

from envcheck.codes import known_codes

PAGE = Path(__file__).parents[1] / "docs/codes.md"


def page() -> str:
    rows = (f"| `{name}` | {code.meaning} | {code.remedy} |\n" for name, code in known_codes().items())
    head = "# Codes\n\n<!-- Written by scripts/write_codes.py -->\n\n| code | meaning | remedy |\n|---|---|---|\n"
    return head + "".join(rows).replace("*", "\\*")


if __name__ == "__main__":
    PAGE.write_text(page())
