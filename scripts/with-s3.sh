#!/bin/sh
# Run a command beside moto's S3 server, in a network of their own that has only loopback.
# The server has one empty bucket, s3://bucket, and ends with the command.
#
#   PYTHON=.venv/bin/python scripts/with-s3.sh .venv/bin/skelly sync proj s3://bucket/proj
set -eu

if [ "${1:-}" != --inside ]; then
    [ $# -gt 0 ] || { echo "usage: $0 COMMAND [ARGUMENT...]" >&2; exit 2; }
    [ "$(id -u)" = 0 ] && as_root= || as_root=--map-root-user
    exec unshare $as_root --net sh "$0" --inside "$@"
fi
shift
ip link set lo up

python=${PYTHON:-python3}
port=5000
unset AWS_PROFILE AWS_SESSION_TOKEN AWS_ENDPOINT_URL_S3 FSSPEC_S3_ENDPOINT_URL
export AWS_ACCESS_KEY_ID=testing AWS_SECRET_ACCESS_KEY=testing AWS_DEFAULT_REGION=us-east-1
export AWS_ENDPOINT_URL="http://127.0.0.1:$port" AWS_EC2_METADATA_DISABLED=true
export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
export no_proxy=127.0.0.1 NO_PROXY=127.0.0.1

log=$(mktemp)
"$python" -m moto.server --host 127.0.0.1 --port $port >"$log" 2>&1 &
server=$!
trap 'kill $server 2>/dev/null || true; rm -f "$log"' EXIT
trap 'exit 130' INT TERM

until grep -q "Running on" "$log"; do
    kill -0 $server 2>/dev/null || { cat "$log" >&2; exit 1; }
    sleep 0.1
done
"$python" -c 'import s3fs; s3fs.S3FileSystem().mkdir("bucket")'
"$@"
