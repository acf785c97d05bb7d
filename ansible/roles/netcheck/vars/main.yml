---
# Derived values. The settings are in defaults/main.yml.

netcheck_root: "{{ netcheck_image | regex_replace('/+$', '') }}"
netcheck_chroot: "{{ ['chroot', netcheck_root] if netcheck_image else [] }}"
netcheck_format: "{{ netcheck_source[-3:] if netcheck_source[-4:] in ['.deb', '.rpm'] else 'binary' }}"
netcheck_wrapper: /usr/libexec/netcheck/netcheck-prolog
netcheck_unit: /usr/lib/systemd/system/netcheck-agent.service
netcheck_watch_unit: /usr/lib/systemd/system/netcheck-watch.service
netcheck_watch_link: /etc/systemd/system/multi-user.target.wants/netcheck-watch.service
# What the last complete run installed and started, so that the next can finish one that broke off.
netcheck_record: /etc/netcheck/.rollout

netcheck_control_port: "{{ netcheck_config | regex_findall('(?m)^[^#\\n]*control_port *= *([0-9]+)') | first | default(7817) }}"
netcheck_probe_port: "{{ netcheck_config | regex_findall('(?m)^[^#\\n]*probe_port *= *([0-9]+)') | first | default(7818) }}"
netcheck_ports: "{{ netcheck_control_port }}/udp {{ netcheck_probe_port }}/udp {{ netcheck_probe_port }}/tcp"

netcheck_config_text: |
  # Written by Ansible from netcheck_config. Changes made here are lost.
  {% if netcheck_controller | bool and netcheck_config is not search('(?m)^ *operator_identity') %}
  operator_identity = "/etc/netcheck/operator"
  {% endif %}
  {{ netcheck_config }}

# What files/survey.sh found. An entry reads `MODE UID GID`, and for a file also its SHA-1.
netcheck_found: "{{ (netcheck_resurvey.stdout | default(netcheck_survey.stdout)) | from_json }}"
netcheck_survey_argv: "{{ netcheck_chroot + ['sh', '-s', netcheck_record, netcheck_slurm_user, netcheck_prolog_link] }}"

netcheck_installers:
  deb: [dpkg, --force-confold, --install]
  rpm: [rpm, --upgrade, --oldpackage, --replacepkgs]
netcheck_removers:
  deb: [dpkg, --purge, netcheck]
  rpm: [rpm, --erase, netcheck]
