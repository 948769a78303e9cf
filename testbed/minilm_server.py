"""all-MiniLM-L6-v2 on ONNX Runtime, one request at a time on one thread, under KServe's own REST server.

usage: minilm_server.py MODEL_DIR PORT

The model `minilm` takes `text` (BYTES) or `input_ids` (INT64). KServe's OpenAI routes need all of vLLM, so
/v1/embeddings is added here. The server is put together by hand only so that it listens on loopback.
"""

import base64
import logging
import sys

import kserve
import numpy as np
import onnxruntime
import orjson
import uvicorn
from fastapi import Request, Response
from kserve.errors import InvalidInput
from kserve.model_server import app
from kserve.protocol.dataplane import DataPlane
from kserve.protocol.model_repository_extension import ModelRepositoryExtension
from kserve.protocol.rest.server import RESTServer
from tokenizers import Tokenizer

folder, port = sys.argv[1], int(sys.argv[2])
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(f"{folder}/onnx/model.onnx", options)
tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")


def tokenize(texts):
    """Token 0 is padding."""
    rows = [[token for token in tokenizer.encode(text).ids if token] for text in texts]
    width = max(map(len, rows))
    return np.array([row + [0] * (width - len(row)) for row in rows], np.int64)


def embed(ids):
    if ids.max() >= 30522:
        raise InvalidInput(f"There is no token {ids.max()}.")
    mask = (ids != 0).astype(np.int64)
    hidden = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
    pooled = (hidden * mask[..., None].astype(np.float32)).sum(1)
    return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)


class MiniLM(kserve.Model):
    def predict(self, payload, headers=None):
        given = payload.inputs[0]
        values = given.as_numpy()
        if given.datatype == "BYTES":
            values = tokenize([text if isinstance(text, str) else text.decode() for text in values.flat])
        vectors = embed(values)
        output = kserve.InferOutput("embedding", list(vectors.shape), "FP32", vectors.ravel().tolist())
        return kserve.InferResponse(payload.id or "none", self.name, [output])


@app.post("/v1/embeddings")
async def embeddings(request: Request):
    body = await request.json()
    ids = tokenize([body["input"]] if isinstance(body["input"], str) else body["input"])
    vectors = list(embed(ids))
    if body.get("encoding_format") == "base64":
        vectors = [base64.b64encode(vector).decode() for vector in vectors]
    data = [{"object": "embedding", "index": at, "embedding": vector} for at, vector in enumerate(vectors)]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), int(np.count_nonzero(ids)))
    reply = {"object": "list", "model": "minilm", "data": data, "usage": usage}
    return Response(orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json")


model, models = MiniLM("minilm"), kserve.ModelRepository()
model.ready = True
models.update(model)
RESTServer(app, DataPlane(models), ModelRepositoryExtension(models), port).create_application()
logging.getLogger("kserve.trace").disabled = True
uvicorn.run(app, host="127.0.0.1", port=port, access_log=False)
