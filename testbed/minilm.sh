#!/usr/bin/env bash
# minilm.sh install CACHE  |  minilm.sh kserve CACHE PORT  |  minilm.sh llama CACHE PORT [llama-server flags]
# all-MiniLM-L6-v2 under either server (foreground; SIGTERM stops it).
set -euo pipefail
CACHE=$(realpath -m "$2"); . "$(dirname "$0")/common.sh"; BIN=$CACHE/kserve/bin; MODEL=$CACHE/models/minilm
case $1 in
  install)
    bash "$HERE/llama.sh" install "$CACHE"
    [ -f "$CACHE/kserve/ok" ] && exit
    python3 -m venv "$CACHE/kserve"
    "$BIN/pip" -q install --no-compile kserve==0.21.0 onnxruntime 'tokenizers<1' huggingface_hub gguf safetensors
    HF_HOME=$CACHE/hf "$BIN/python" "$HERE/minilm_files.py" "$MODEL"
    touch "$CACHE/kserve/ok" ;;
  kserve) exec "$BIN/python" "$HERE/minilm_server.py" "$MODEL" "$3" ;;
  llama) exec "$CACHE/llama/bin/llama-server" -m "$MODEL/minilm.gguf" --alias minilm --host 127.0.0.1 --port "$3" \
    --offline --no-ui --metrics --embeddings -np 4 -c 2048 -t 1 --cache-ram 0 "${@:4}" ;;
esac
