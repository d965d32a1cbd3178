#!/bin/sh
# Runs Helm, and prints its errors without the texts in /upgrade/texts. Its other output has the chart's notes.
helm "$@" >/dev/null 2>/tmp/errors &
pid=$!
trap 'kill $pid; wait $pid' TERM
wait $pid
code=$?
while IFS= read -r line || [ -n "$line" ]; do
  while IFS= read -r text; do
    rest=$line line=
    while [ "${rest%%"$text"*}" != "$rest" ]; do
      line="$line${rest%%"$text"*}(hidden)" rest=${rest#*"$text"}
    done
    line=$line$rest
  done </upgrade/texts
  printf '%s\n' "$line" >&2
done </tmp/errors
exit $code
