#!/usr/bin/env bash
# resume_cnn.sh TRAIN_CNN: a run that is killed and started again ends with the bits of an unbroken one.
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
"$1" "$folder/whole.safetensors" 60 | grep -E 'correct: [78]... of 10000'
"$1" "$folder/broken.safetensors" 60 &
until [[ -e $folder/broken.safetensors ]]; do kill -0 $! && sleep 0.02 || exit 1; done
kill -KILL $! || true
wait || true
"$1" "$folder/broken.safetensors" 60 2>&1 | grep -E 'starting at step [246]0'
cmp "$folder/whole.safetensors" "$folder/broken.safetensors"
