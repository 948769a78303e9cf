#!/usr/bin/env bash
# torch.sh install CACHE   (PyTorch for the CPU, as CACHE/torch/bin/python; PyPI's build would bring 3 GB of CUDA)
set -euo pipefail
CACHE=$(realpath -m "$2"); . "$(dirname "$0")/common.sh"
conda_env torch 'python=3.12' 'pytorch=2.13.0=cpu_generic*' numpy
