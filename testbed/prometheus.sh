#!/usr/bin/env bash
# prometheus.sh install CACHE  |  prometheus.sh run CACHE PORT CONFIG DATA_DIR   (foreground; SIGTERM stops it)
# conda-forge's Prometheus comes without promtool. Unless that is on the PATH, it is unpacked from Debian's
# package, which needs no root and starts no service.
set -euo pipefail
CACHE=$(realpath -m "$2"); . "$(dirname "$0")/common.sh"
BIN=$CACHE/prometheus/bin
if [ "$1" = run ]; then
  exec "$BIN/prometheus" --web.listen-address "127.0.0.1:$3" --config.file "$4" --storage.tsdb.path "$5"
fi
conda_env prometheus prometheus
[ -x "$BIN/promtool" ] && exit
if command -v promtool >/dev/null; then ln -sf "$(command -v promtool)" "$BIN/promtool"; exit; fi
command -v apt-get >/dev/null || { echo "promtool is needed on the PATH, or apt-get to fetch it" >&2; exit 1; }
WORK=$CACHE/prometheus/deb; rm -rf "$WORK"; mkdir -p "$WORK/lists/partial"; cd "$WORK"
APT=(apt-get -qq -o "Dir::State::lists=$WORK/lists" -o "Dir::Cache=$WORK")
"${APT[@]}" update
"${APT[@]}" download promtool 2>/dev/null || "${APT[@]}" download prometheus  # One package until Debian 13.
dpkg-deb -x ./*.deb files
mv files/usr/bin/promtool "$BIN/promtool"
cd /; rm -rf "$WORK"
