#!/bin/sh
# Runs Evenkeel beside the stock scheduler on three examples. It needs only bin/evenkeel.
set -eu
CDPATH='' cd -- "$(dirname -- "$0")/.."

echo "1. 64 replicas, spread by host, on 16 workers beside 3 tainted masters"
bin/evenkeel simulate --compare examples/tainted-masters
echo "2. 200 small pods and a node that advertises room for 234"
bin/evenkeel simulate --compare examples/dense-node
echo "3. Placeholders absorb a burst; the stock scheduler gets this right too"
bin/evenkeel simulate --compare examples/placeholders
