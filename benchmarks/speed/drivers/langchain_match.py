"""LangChain's agentevals on runs that are already in memory.  usage: langchain_match.py PAIRS"""

import json
import sys
import time
from pathlib import Path

from agentevals.trajectory.match import create_trajectory_match_evaluator

pairs = json.loads(Path(sys.argv[1]).read_text())
evaluate = create_trajectory_match_evaluator(trajectory_match_mode="strict", tool_args_match_mode="ignore")
evaluate(**pairs[0])
started = time.perf_counter()
scores = [evaluate(**pair)["score"] for pair in pairs]
print(json.dumps({"seconds": time.perf_counter() - started, "runs": len(scores), "passed": sum(scores)}))
