#!/bin/bash
# Installs the library, checks what it exports and needs, and builds programs against it in each documented way.
# Usage: install_test.sh BUILD_DIRECTORY BUILD_TYPE
set -euo pipefail
build=$1
examples=$(realpath "$(dirname "$0")/../../libclient/examples")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
  echo "$*" >&2
  exit 1
}

for component in library development; do
  cmake --install "$build" --prefix "$work/prefix" --component "$component" --strip >/dev/null
done
library=$(find prefix -name libmuster.so.1)

declared=$(grep -ohP '^[a-z].*?\b\Kmuster_\w+(?=\()' prefix/include/*.h | sort)
diff <(echo "$declared") <(nm -D --defined-only --format=just-symbols "$library" | sort) ||
  fail "the library's exports differ from muster.h"
if readelf -d "$library" | grep NEEDED | grep -vE 'lib(c|m|stdc\+\+|gcc_s|pthread)\.so|ld-linux'; then
  fail "the library needs more than the C and C++ runtimes"
fi
size=$(stat -L -c %s "$library")
if [[ $2 == Release ]] && ((size >= 400000)); then fail "the library has $size bytes; it should stay under 400 KB"; fi

PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name muster.pc)")
export PKG_CONFIG_PATH
read -ra flags <<<"$(pkg-config --cflags --libs muster)"
cc -std=c99 -pedantic -Werror "$examples/service.c" -o service "${flags[@]}"
c++ -std=c++17 -pedantic -Wall -Wextra -Werror -fsyntax-only -Iprefix/include -x c++ - <<<'#include <muster.hpp>'

cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.22)
project(user C)
find_package(muster REQUIRED)
add_executable(shared "$examples/service.c")
target_link_libraries(shared muster::muster)
add_executable(static "$examples/service.c")
target_link_libraries(static muster::muster_static)
END
cmake -S . -B build -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build build >/dev/null
for program in build/shared build/static; do
  status=0
  "$program" || status=$?
  ((status == 64)) || fail "$program gave $status, and not its usage error"
done
