"""Read the stand-in with Langfuse's published client, hold its replies to the client's types, and print the ids."""

import os
import sys
from datetime import datetime

from langfuse.api import LangfuseAPI, ObservationV2

if __name__ == "__main__":
    url, since, until = sys.argv[1:]
    api = LangfuseAPI(
        base_url=url, username=os.environ["LANGFUSE_PUBLIC_KEY"], password=os.environ["LANGFUSE_SECRET_KEY"]
    )
    assert [project.name for project in api.projects.get().data] == ["shop"]
    cursor = None
    while True:
        page = api.observations.get_many(
            from_start_time=datetime.fromisoformat(since),
            to_start_time=datetime.fromisoformat(until),
            fields="core,basic,io,metadata,model,usage",
            expand_metadata="attributes.gen_ai.tool.definitions",
            limit=1000,
            cursor=cursor,
        )
        for observation in page.data:
            assert isinstance(observation, ObservationV2)
            assert not observation.model_extra, f"Langfuse has no field {observation.model_extra}"
            print(observation.id)
        if not (cursor := page.meta.cursor):
            break
