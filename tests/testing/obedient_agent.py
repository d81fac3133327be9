"""An agent for `toolcheck eval` that does what each word of the question says. Any other word is a tool to call."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import otel_toolcheck as toolcheck

turn = json.loads(Path(sys.argv[1]).read_text()) if sys.argv[1:] else json.load(sys.stdin)
words = (turn.get("user_message") or turn.get("query") or turn["input"]).split()
if words == ["nothing"]:
    sys.exit()
if "land" in words:
    toolcheck.instrument("elsewhere.duckdb", land=True)
for part in " ".join(words).split(" then "):
    with toolcheck.run("obedient", conversation_id=os.getpid()):
        for word in part.split():
            if word == "crash":
                raise RuntimeError("out of <coffee> @octocat")
            if word == "hang":
                print("child", subprocess.Popen(["sleep", "600"]).pid)
                time.sleep(600)
            toolcheck.tool(lambda: "ok", name=word)()
answer = json.dumps({"final_output": f"did {json.dumps(turn)}"})
if sys.argv[2:]:
    Path(sys.argv[2]).write_text(answer)
print("a log line", answer if not sys.argv[2:] else "", sep="\n")
