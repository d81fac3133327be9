"""A service whose imports come before its call of instrument()."""

import otel_toolcheck as toolcheck

toolcheck.uninstrument()  # undo what `exec` did

from litellm import completion  # noqa: E402
from rooms import QUESTION, URL  # noqa: E402

toolcheck.instrument()
with toolcheck.run("desk"):
    for model in ("openai/m", "anthropic/m"):
        completion(model=model, messages=[{"role": "user", "content": QUESTION}], api_base=URL)
