#!/usr/bin/env bash
# Runs test_ranks over TCP between two network namespaces of this host. It needs root, iproute2 and
# Open MPI. The argument is the program.
set -euo pipefail
first=yoke$$a
second=yoke$$b
agent=$(mktemp)
trap 'ip netns delete $first; ip netns delete $second; rm "$agent"' EXIT

ip netns add $first
ip netns add $second
ip link add wire netns $first type veth peer name wire netns $second
for pair in $first:1 $second:2; do
    ip -n "${pair%:*}" address add "10.0.0.${pair#*:}/24" dev wire
    ip -n "${pair%:*}" link set wire up
    ip -n "${pair%:*}" link set lo up
done

# In place of ssh. The other host needs a name of its own, or Open MPI takes the two for one.
cat >"$agent" <<END
#!/bin/sh
shift
exec ip netns exec $second unshare --uts sh -c "hostname $second; \$*"
END
chmod +x "$agent"

ip netns exec $first mpirun --mca plm_rsh_agent "$agent" --mca btl self,tcp \
    --mca btl_tcp_if_include wire --mca oob_tcp_if_include wire --host 10.0.0.1,10.0.0.2 -n 2 "$1"
received=$(ip netns exec $second cat /sys/class/net/wire/statistics/rx_bytes)
echo "the second namespace received $received bytes"
((received > 1000000))
