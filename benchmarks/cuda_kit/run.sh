#!/bin/sh
# sh .cuda-kit/run OUT [--device cpu]
kit=$(dirname "$0")
PYTHONPATH="$kit/..${PYTHONPATH:+:$PYTHONPATH}" exec "${PYTHON:-python3}" -m benchmarks.cuda_kit.run --kit "$kit" "$@"
