#!/usr/bin/env bash
# Every test that the docs name exists, and so does every file that they link to.
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
named=$(grep -ohP '(?<=\x60)[A-Z]\w+\.[A-Z]\w+(?=\x60)' docs/testing.md | sort -u)
for name in $named; do
  grep -rqzP "TEST(_F|_P)?\(${name%.*},\s+${name#*.}\)" tests || { echo "there is no test $name"; status=1; }
done
for page in README.md CONTRIBUTING.md docs/*.md; do
  while read -r link; do
    [[ -e $(dirname "$page")/$link ]] || { echo "$page links to $link, which is missing"; status=1; }
  done < <(grep -oP '\]\(\K[^):#]+(?=[)#])' "$page")
done
exit $status
