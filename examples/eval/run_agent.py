"""Runs the support agent for one turn: a scenario comes on stdin, and the answer goes to stdout."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "support_agent"))

from agent import ask

turn = json.load(sys.stdin)
if "history" in turn:
    print(ask([*turn["history"], {"role": "user", "content": turn["user_message"]}]))
else:
    print(ask(turn["input"]))
