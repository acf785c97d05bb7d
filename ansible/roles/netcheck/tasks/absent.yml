---
- name: Unlink the prolog wrapper
  ansible.builtin.file:
    path: "{{ netcheck_root }}{{ netcheck_prolog_link }}"
    state: absent
  when: netcheck_found.prolog == 'ours'

- name: Stop and disable the watch
  ansible.builtin.systemd:
    name: netcheck-watch.service
    enabled: false
    state: stopped
  when: not netcheck_image and netcheck_watch_link in netcheck_found.paths

- name: Stop and disable the agent
  ansible.builtin.systemd:
    name: netcheck-agent.service
    enabled: false
    state: stopped
  when: not netcheck_image and netcheck_found.binary | length > 0

- name: Disable the agent in the image # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: [systemctl, "--root={{ netcheck_root }}", disable, netcheck-agent.service]
  when: netcheck_image | length > 0 and netcheck_found.binary | length > 0
  changed_when: true

- name: Remove the package
  ansible.builtin.command:
    argv: "{{ netcheck_chroot + netcheck_removers[netcheck_found.package] }}"
  when: netcheck_found.package | length > 0
  changed_when: true

# Never /etc/netcheck itself, which holds the authority if this is also the control host.
- name: Remove the files
  ansible.builtin.file:
    path: "{{ netcheck_root }}{{ item }}"
    state: absent
  loop: "{{ (netcheck_own + ([] if netcheck_found.package else netcheck_software)) | select('in', netcheck_found.paths) | list }}"
  vars:
    netcheck_own: [/etc/netcheck/node, /etc/netcheck/operator, /etc/netcheck/netcheck.toml, "{{ netcheck_record }}"]
    netcheck_software: ["{{ netcheck_wrapper | dirname }}", /usr/bin/netcheck, "{{ netcheck_unit }}", "{{ netcheck_watch_unit }}"]

- name: Have systemd forget the unit
  ansible.builtin.systemd:
    daemon_reload: true
  when: not netcheck_image and not netcheck_found.package and netcheck_found.binary | length > 0
