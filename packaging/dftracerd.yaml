# /etc/dftracer/dftracerd.yaml: the node service's settings. See dftracerd.yaml(5).
# After a change, run `systemctl restart dftracerd`. That ends the users' running recordings.

# The defaults:
#ring_size: 32M
#variant: auto
#limits:
#  recordings: 256
#  processes: 8192
#  connections: 1024
#  memory: 2G

# Examples. Unless set, there is no such limit, and every user is served.
#  duration: 7d
#  trace_bytes: 50G
#memory_max: 4G
#probe_user_mounts: false
#cpus: 0
#allow:
#  users: [root]
#  groups: [users]

# Metrics for node_exporter's textfile collector. Unless set, there are none.
# metrics: {file: /var/lib/prometheus/node-exporter/dftracer.prom}

# The rings of each user who is recorded. Unless set, one for every 8 CPUs.
#shards: 2
