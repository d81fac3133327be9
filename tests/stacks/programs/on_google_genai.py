import asyncio

from google import genai
from google.oauth2.credentials import Credentials
from rooms import QUESTION, URL, book_room, done, get_quote

gemini = genai.Client(http_options={"base_url": URL})
vertex = genai.Client(
    vertexai=True, project="p", location="us-east1", credentials=Credentials("dummy"), http_options={"base_url": URL}
)
config = {"tools": [get_quote, book_room], "system_instruction": "Be brief."}
request = {"model": "m", "contents": QUESTION, "config": config}


def joined(chunks):
    return "".join(part.text or "" for chunk in chunks for part in chunk.parts)


async def main():
    for name, client in (("gemini", gemini), ("vertex", vertex)):
        done(name, client.models.generate_content(**request).text)
        done(f"{name} streamed", joined(client.models.generate_content_stream(**request)))
        done(f"{name} async", (await client.aio.models.generate_content(**request)).text)
        stream = await client.aio.models.generate_content_stream(**request)
        done(f"{name} async streamed", joined([chunk async for chunk in stream]))
    done("chat", gemini.chats.create(model="m", config=config).send_message(QUESTION).text)
    done("chat streamed", joined(gemini.chats.create(model="m", config=config).send_message_stream(QUESTION)))


asyncio.run(main())
