"""The list of commands in `toolcheck --help`, grouped by job."""

from typing import Any

from typer.core import TyperGroup

# Every command belongs to one group. Its line in the list is the first line of its docstring.
GROUPS = {
    "Try it": ("demo",),
    "Collect spans": ("exec", "serve", "import", "pull", "doctor"),
    "Look at runs": ("runs", "show", "diff", "sql"),
    "Write contracts": ("learn", "convert", "lint"),
    "Check runs": ("check", "replay", "report", "eval"),
    "Detect drift and alert": ("drift", "outliers", "baseline", "watch", "alerts", "accept"),
    "Maintain the store": ("export", "prune", "forget", "retry", "rebuild", "settings"),
}


class GroupedCommands(TyperGroup):
    # Typer keeps the types of the context and the formatter in a private module.
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), (self.commands[name].help or "").partition("\n")[0]) for name in names]
                )
