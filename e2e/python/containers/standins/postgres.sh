#!/bin/sh
# Creates the database at the first start, and serves it.
set -eu

if [ ! -e "$PGDATA/PG_VERSION" ]; then
    echo "${POSTGRES_PASSWORD:-$(cat "$POSTGRES_PASSWORD_FILE")}" >/tmp/password
    initdb --no-sync --encoding=UTF8 --username="$POSTGRES_USER" --pwfile=/tmp/password
    echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
    echo "CREATE DATABASE \"$POSTGRES_DB\"" | postgres --single postgres
fi
exec "$@" -c 'listen_addresses=*'
