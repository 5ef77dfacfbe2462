#!/usr/bin/env bash
# Fuzzes one parser for SECONDS (600), starting from its seeds. Needs `cargo install cargo-fuzz`.
# Once a fault is mended, its input from artifacts/ goes into seeds/, which the unit tests replay.
set -euo pipefail

target=${1:?usage: $0 review|field_set|path|record|policy [SECONDS]}
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$here/corpus/$target"
cp "$here/../../Cargo.lock" "$here/Cargo.lock"
# The crate has no unsafe code, so no sanitizer is needed, and stable Rust will do.
exec cargo fuzz run --fuzz-dir "$here" --sanitizer none "$target" "$here/corpus/$target" "$here/seeds/$target" \
  -- -max_total_time="${2:-600}" -timeout=10 -rss_limit_mb=1024
