"""The stock clients, each as a generator of the text it receives."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

import anthropic
import ollama
import openai

from testbed.engines import CACHE, MODEL

OLLAMA = CACHE / "ollama" / "bin" / "ollama"


def messages(prompt):
    return [{"role": "user", "content": prompt}]


def openai_chat(url, prompt, tokens, stream, headers):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0, default_headers=headers) as sdk:
        reply = sdk.chat.completions.create(
            model=MODEL, messages=messages(prompt), max_tokens=tokens, temperature=0, stream=stream
        )
        yield from (
            (chunk.choices[0].delta.content or "" for chunk in reply)
            if stream
            else [reply.choices[0].message.content]
        )


def openai_responses(url, prompt, tokens, stream, headers):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0, default_headers=headers) as sdk:
        reply = sdk.responses.create(
            model=MODEL, input=prompt, max_output_tokens=tokens, temperature=0, stream=stream
        )
        yield from (
            (e.delta for e in reply if e.type == "response.output_text.delta")
            if stream
            else [reply.output_text]
        )


def anthropic_messages(url, prompt, tokens, stream, headers):
    arguments = {
        "model": MODEL,
        "messages": messages(prompt),
        "max_tokens": tokens,
        "extra_body": {"temperature": 0},
    }
    with anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0, default_headers=headers) as sdk:
        if stream:
            with sdk.messages.stream(**arguments) as reply:
                yield from reply.text_stream
        else:
            yield sdk.messages.create(**arguments).content[0].text


def ollama_chat(url, prompt, tokens, stream, headers):
    options = {"num_predict": tokens, "temperature": 0}
    reply = ollama.Client(url, headers=headers).chat(MODEL, messages(prompt), stream=stream, options=options)
    yield from (part.message.content for part in (reply if stream else [reply]))


def ollama_command(url, prompt, tokens, stream, headers):
    """It always streams, and takes neither headers nor a limit."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [OLLAMA, "run", MODEL, prompt], env=os.environ | {"OLLAMA_HOST": url}, **pipes
    ) as process:
        while text := process.stdout.read1():
            yield text.decode(errors="replace")
        if process.wait():
            raise ChildProcessError(process.stderr.read().decode())


@dataclass
class Caller:
    ask: Callable
    error: type[Exception]
    only_ollama: bool = False


CALLERS = [
    Caller(openai_chat, openai.APIError),
    Caller(openai_responses, openai.APIError),
    Caller(anthropic_messages, anthropic.APIStatusError),
    Caller(ollama_chat, ollama.ResponseError, only_ollama=True),
    Caller(ollama_command, ChildProcessError, only_ollama=True),
]
