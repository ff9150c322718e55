#!/bin/sh
# refused.sh KIND SPEC TEXT...: applying the object "web" must fail, and say each TEXT.
set -eu
manifest="{apiVersion: compute.example.com/v1, kind: $1, metadata: {name: web}, spec: $2}"
shift 2
# The leading --- keeps kubectl from taking the braces for JSON.
if said=$(printf '%s\n' --- "$manifest" | kubectl apply -n "$NAMESPACE" -f - 2>&1); then
  echo "accepted: $manifest"
  exit 1
fi
for text; do
  case $said in
    *"$text"*) ;;
    *) echo "the refusal lacks '$text': $said"; exit 1 ;;
  esac
done
