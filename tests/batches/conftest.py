import json

import openai
import pytest

from tests.support.gateway import CHAT, chat


def line(custom_id, body=None, **fields):
    request = {"custom_id": custom_id, "method": "POST", "url": CHAT, "body": body or chat(custom_id)}
    return json.dumps(request | fields, ensure_ascii=False)


def jsonl(count):
    return "".join(line(f"r{number}") + "\n" for number in range(count)).encode()


def ids(lines):
    return [found["custom_id"] for found in lines]


class Stock(openai.AsyncOpenAI):
    async def upload(self, content, name="in.jsonl", **more):
        return await self.files.create(file=(name, content), purpose="batch", **more)

    async def start(self, content, **more):
        more = {"endpoint": CHAT, "completion_window": "24h"} | more
        return await self.batches.create(input_file_id=(await self.upload(content)).id, **more)

    async def ended(self, batch):
        return await self.batches.retrieve(batch.id, extra_query={"wait": 20})

    async def lines(self, file_id):
        text = (await self.files.content(file_id)).text if file_id else ""
        return [json.loads(found) for found in text.splitlines()]


@pytest.fixture
def stock(stack):
    def connect(gateway, key="mine", prefix=""):
        client = Stock(base_url=f"{gateway.url}{prefix}/v1", api_key=key, max_retries=0)
        stack.push_async_callback(client.close)
        return client

    return connect
