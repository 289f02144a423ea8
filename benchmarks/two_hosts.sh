#!/usr/bin/env bash
# Runs a program as Open MPI ranks on two hosts that are network namespaces of this machine, joined
# by one link, and then tells what crossed it. It needs root and iproute2.
#
# Usage: two_hosts.sh RATE RANKS PROGRAM [ARGUMENT...]     RATE is as for tc (1gbit), or "unlimited"

set -euo pipefail

# mpirun calls this script in place of ssh.
if [[ ${1:-} == --enter ]]; then
  if [[ $2 == *.1 ]]; then host=$TWO_HOSTS_PREFIX-1; else host=$TWO_HOSTS_PREFIX-2; fi
  shift 2
  # With a name of its own, or MPI would take the two hosts for one.
  exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
fi

(($# >= 3)) || {
  sed -n 's/^# \(Usage.*\)/\1/p' "$0" >&2
  exit 2
}
rate=$1 ranks=$2
shift 2
export TWO_HOSTS_PREFIX=dlpar$$
first=$TWO_HOSTS_PREFIX-1 second=$TWO_HOSTS_PREFIX-2
subnet=192.0.2 # reserved for documentation; the namespaces have no way out

trap 'ip netns del "$first"; ip netns del "$second"' EXIT
ip netns add "$first"
ip netns add "$second"
ip link add name link0 netns "$first" type veth peer name link0 netns "$second"
for end in 1 2; do
  host=$TWO_HOSTS_PREFIX-$end
  ip -n "$host" address add "$subnet.$end/24" dev link0
  ip -n "$host" link set lo up
  ip -n "$host" link set link0 up
  [[ $rate == unlimited ]] || tc -n "$host" qdisc add dev link0 root tbf rate "$rate" burst 256kb latency 20ms
done

# The hosts share this machine's cores, so neither may bind its ranks to the first of them.
ip netns exec "$first" mpirun --allow-run-as-root -n "$ranks" --bind-to none \
  --host "$subnet.1:$(((ranks + 1) / 2)),$subnet.2:$((ranks / 2))" \
  --mca plm_rsh_agent "$(realpath "$0") --enter" --mca pml ob1 --mca btl self,tcp \
  --mca btl_tcp_if_include link0 --mca oob_tcp_if_include link0 "$@"

for host in "$first" "$second"; do
  echo "$host sent $(ip netns exec "$host" cat /sys/class/net/link0/statistics/tx_bytes) bytes" >&2
done
