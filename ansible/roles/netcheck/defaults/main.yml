---
# `present`, or `absent` to uninstall. The history, the user and the authority are kept.
netcheck_state: present

# What to install: the absolute path, on the control host, of a .deb, an .rpm or the bare binary.
# Name a newer file to upgrade, and the older one to roll back.
netcheck_source: ""

# The text of /etc/netcheck/netcheck.toml. The ports to open are read from it.
netcheck_config: ""

# Hosts with the same rack are rolled out together. `netcheck topology --inventory` sets it.
netcheck_rack: unplaced

# The root folder of a diskless image on this host. The image is changed, and the host is not.
netcheck_image: ""

# Whether this is a Slurm controller, which also gets the operator's identity.
netcheck_controller: "{{ 'netcheck_controllers' in group_names }}"
# SlurmUser, who owns that identity and the controller's history folder.
netcheck_slurm_user: slurm

# Whether this host runs `netcheck watch` as a service. It must be a controller, which has the identity.
netcheck_watch: false

# Where to link the prolog wrapper, such as /etc/slurm/prolog.d/50-netcheck. The folder must
# exist, and another file of that name stops the run. slurm.conf is never edited.
netcheck_prolog_link: ""

# Whether to open the agent's ports where firewalld or ufw runs, and close them on uninstalling.
netcheck_firewall: true
# The subnets that they are opened to. Empty means those that the host has routes to, and the
# private range of the subnet that its default route leads into.
netcheck_firewall_sources: []
# The firewalld zones of the cluster's networks. Empty means the default zone.
netcheck_firewalld_zones: []

# The rest concern the control host. Give them the same value for every host.

# netcheck there, which issues the identities and checks the racks. Where netcheck_source is of
# another version, a copy of that checks them.
netcheck_command: netcheck
# The authority's folder, made if it is missing. Whoever runs Ansible must own it.
netcheck_pki_dir: /etc/netcheck/pki

# Whether to check each rack before the next.
netcheck_check: true
# The verdicts that let the rollout go on.
netcheck_check_accepts: [pass, warn]
# More arguments for that check, such as [--probes, latency].
netcheck_check_args: []
# The config for that check, so that it has the same ports, thresholds and silences.
netcheck_check_config: "{{ netcheck_config }}"
