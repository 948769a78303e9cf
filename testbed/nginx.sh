#!/usr/bin/env bash
# nginx.sh install CACHE  |  nginx.sh run CACHE SITE_FILE   (foreground; SIGTERM stops it)
# SITE_FILE holds `server` blocks, as a file in conf.d does. nginx keeps its own files beside it.
set -euo pipefail
CACHE=$(realpath -m "$2"); . "$(dirname "$0")/common.sh"
if [ "$1" = install ]; then conda_env nginx 'nginx=1.31'; exit; fi
SITE=$(realpath "$3"); STATE=$(dirname "$SITE")
cat >"$STATE/nginx.conf" <<CONF
daemon off; pid $STATE/nginx.pid; error_log stderr notice; user $(id -un) $(id -gn);
events {}
http {
  access_log off;
  $(for kind in client_body proxy fastcgi uwsgi scgi; do echo "${kind}_temp_path $STATE/$kind;"; done)
  include $SITE;
}
CONF
exec "$CACHE/nginx/bin/nginx" -e stderr -p "$STATE" -c "$STATE/nginx.conf"
